"""Reads `/metrics`."""

from prometheus_client.parser import text_string_to_metric_families


def scrape(service):
    families = text_string_to_metric_families(service.http.get("/metrics").text)
    return {
        (sample.name.removeprefix("transcoder_"), *sorted(sample.labels.values())): sample.value
        for family in families
        for sample in family.samples
    }
