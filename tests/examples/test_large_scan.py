def test_it_labels_the_part_of_a_scan_that_it_has_not_seen(run, check_accuracy):
    results = run("large_scan", "--points", 40_000, "--batch-size", 64)
    assert len(results["predicted"]) == 40_000
    check_accuracy(results["accuracy"], least=0.85)
