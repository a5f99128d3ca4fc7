from benchmarks import chaos


def test_a_short_chaos_run_breaks_no_guarantee(tmp_path):
    report = chaos.run(tmp_path, jobs=25, seed=1, mean_pause=1.5)

    assert {kind: cases for kind, cases in report.breaches.items() if cases} == {}
    assert (report.jobs, report.chunked) == (25, 5)
    assert report.kills.keys() == {"worker", "redis", "postgres"}
