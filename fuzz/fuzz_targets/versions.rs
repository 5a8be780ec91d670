//! An event id is a version exactly when it has a version's shape, reads back as it was written,
//! and compares as a pair of integers of any size. An input is two ids, parted by a space.

#![no_main]

use mapier_fallback::Version;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Some((left, right)) = input.split_once(' ') else {
        return;
    };
    let (Some(ours), Some(theirs)) = (parse(left), parse(right)) else {
        return;
    };
    assert!(ours.compare(&ours).is_eq());
    assert_eq!(ours.compare(&theirs), theirs.compare(&ours).reverse());
    if let (Some(left), Some(right)) = (integers(left), integers(right)) {
        assert_eq!(ours.compare(&theirs), left.cmp(&right));
    }
});

fn parse(id: &str) -> Option<Version> {
    assert_eq!(Version::from_id(id).is_some(), integers(id).is_some());
    let version = Version::parse(id).ok();
    assert_eq!(
        version.as_ref().map(Version::to_string).as_deref(),
        Some(id).filter(|id| !id.is_empty())
    );
    version
}

/// The epoch and the counter, each as its length and its digits, which order as numbers do.
fn integers(id: &str) -> Option<[(usize, &str); 2]> {
    let parts: [&str; 2] = id.split_once('-').unwrap_or(("0", id)).into();
    let is_integer =
        |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let digits = parts.map(|part| part.trim_start_matches('0'));
    parts
        .iter()
        .all(is_integer)
        .then(|| digits.map(|digits| (digits.len(), digits)))
}
