use super::broken_links;

#[test]
fn a_link_needs_its_file_and_its_heading() {
    let directory = tempfile::tempdir().unwrap();
    let page = directory.path().join("a.md");
    let other = "## 2. Use `a_b`, now\n\n```sh\n# comment\n```\n";
    std::fs::write(directory.path().join("b.md"), other).unwrap();
    let links = "# Top\n\n[a](#top) [b](b.md#2-use-a_b-now) [c](https://example.com/c.md) `[d](d.md)`\n\n\
                 | x |\n|---|\n| [e](#bottom) [f](b.md#comment) ![g](g.png) |\n";
    std::fs::write(&page, links).unwrap();
    let broken = broken_links(&page).unwrap();
    assert_eq!(broken, ["#bottom", "b.md#comment", "g.png"]);
}
