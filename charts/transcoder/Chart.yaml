apiVersion: v2
name: transcoder
description: A self-hosted video service, with workers that scale on the queue.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
