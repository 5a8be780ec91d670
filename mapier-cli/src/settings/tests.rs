use super::*;

#[test]
fn a_named_data_directory_needs_no_home() {
    let data = std::path::absolute("data").unwrap();
    assert_eq!(
        data_directory(Some(data.clone().into()), || None),
        Some(data)
    );
}

#[test]
fn an_empty_or_relative_data_directory_is_ignored() {
    for variable in [None, Some("".into()), Some("data".into())] {
        let home = || Some(PathBuf::from("home"));
        assert_eq!(data_directory(variable.clone(), home), home());
        assert_eq!(data_directory(variable, || None), None);
    }
}
