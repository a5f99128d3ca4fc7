from benchmarks import chaos


def test_a_short_chaos_run_breaks_no_guarantee(tmp_path):
    report = chaos.run(tmp_path, jobs=25, seed=1, mean_pause=1.5, backups=2)

    assert {kind: cases for kind, cases in report.breaches.items() if cases} == {}
    assert (report.jobs, report.chunked, len(report.backups)) == (25, 5, 2)
    assert report.kills.keys() == {"worker", "redis", "postgres"}
