name: Image

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: image-${{ github.ref }}
  cancel-in-progress: true

jobs:
  image:
    name: Build and test (${{ matrix.architecture }})
    strategy:
      fail-fast: false
      matrix:
        # Each on its own processor: the build runs the programs' installer, and the test encodes.
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install a voice for the transcript
        run: sudo apt-get update -qq && sudo apt-get install -y -qq espeak-ng
      - name: Build
        run: docker build --platform linux/${{ matrix.architecture }} -f docker/Dockerfile -t transcoder .
      - name: Test
        run: python3 docker/test_image.py transcoder
      - name: Start Compose
        run: docker compose up --build --wait --wait-timeout 180 --scale worker=2
      - name: Show Compose's log
        if: failure()
        run: docker compose logs
