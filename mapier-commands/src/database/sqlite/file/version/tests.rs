use super::*;

#[test]
fn only_versions_without_the_fix_are_kept_to_one_writer() {
    let is_limited = |version| SoleWriter::if_needed(version, Path::new("a")).is_some();
    for version in [
        3_040_001, 3_044_005, 3_045_000, 3_046_000, 3_050_006, 3_051_002,
    ] {
        assert!(is_limited(version), "{version}");
    }
    for version in [3_044_006, 3_050_007, 3_051_003, 3_052_000, 3_053_000] {
        assert!(!is_limited(version), "{version}");
    }
}

#[test]
fn a_second_writer_is_refused_until_the_first_ends() {
    let directory = tempfile::tempdir().unwrap();
    let writer = || SoleWriter::if_needed(3_046_000, &directory.path().join("a")).unwrap();
    let (mut first, mut second) = (writer(), writer());
    first.lock().unwrap();
    first.lock().unwrap();
    assert!(second.lock().unwrap_err().to_string().contains("3.51.3"));
    drop(first);
    second.lock().unwrap();
}
