//! Every relative link in the docs must lead to a file, and every `#anchor` to a heading.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::support::{files_under, in_project};

#[test]
fn every_link_in_the_docs_resolves() {
    let mut pages: Vec<PathBuf> = files_under(&in_project("docs"));
    pages.retain(|path| is_markdown(path));
    pages.extend(["README.md", "ARCHITECTURE.md"].map(in_project));
    let mut faults: Vec<String> = Vec::new();
    for page in &pages {
        let name = page.strip_prefix(in_project("")).unwrap().display();
        let Ok(text) = std::fs::read_to_string(page) else {
            faults.push(format!("{name} cannot be read"));
            continue;
        };
        for link in relative_links(&text) {
            if !resolves(page, &link) {
                faults.push(format!("{name}: {link}"));
            }
        }
    }
    assert!(faults.is_empty(), "these links are broken:\n{}", faults.join("\n"));
}

#[test]
fn links_and_anchors_are_read_as_on_github() {
    let page = "# The `--as-of` flag\n## A [renter's](a.md#log) log_file\n## Time\n## Time\n\
        ```sh\n# [A comment](in-a-block.md)\n```\n\
        `[code](in-a-span.md)`, [`b`](b.md \"B\"), [web](https://example.com), <img src=\"c.png\">\n\
        [d]: d.md";
    assert_eq!(relative_links(page), ["a.md#log", "b.md", "c.png", "d.md"]);
    let expected = ["the---as-of-flag", "a-renters-log_file", "time", "time-1"];
    assert_eq!(anchors(page), BTreeSet::from(expected.map(String::from)));

    let readme = in_project("README.md");
    assert!(resolves(&readme, "docs/reference/output.md#exit-codes"));
    assert!(!resolves(&readme, "docs/reference/output.md#no-such-heading"));
    assert!(!resolves(&readme, "docs/no-such-page.md"));
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

/// The lines outside fenced blocks of code.
fn prose_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = Vec::new();
    let mut in_block = false;
    for line in text.lines() {
        if line.trim_start().starts_with("```") {
            in_block = !in_block;
        } else if !in_block {
            lines.push(line);
        }
    }
    lines
}

/// The targets of a page's links and images, except those on the web.
fn relative_links(text: &str) -> Vec<String> {
    let code_span = Regex::new("`[^`\n]*`").unwrap();
    // What comes before a target: an inline link, an HTML attribute, or the definition of a reference.
    let target = Regex::new(r#"(?m)(?:\]\(|(?:src|href)="|^\[[^\]]+\]: +)([^\s")]+)"#).unwrap();
    let prose = prose_lines(text).join("\n");
    let prose = code_span.replace_all(&prose, "");
    let targets = target.captures_iter(&prose).map(|found| found[1].to_owned());
    targets.filter(|target| !target.contains("://") && !target.starts_with("mailto:")).collect()
}

/// The anchor that GitHub gives to a heading.
pub(super) fn anchor(heading: &str) -> String {
    static LINK_TARGET: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\]\([^)]*\)").unwrap());
    let mut text = LINK_TARGET.replace_all(heading.trim(), "").to_lowercase();
    text.retain(|character| character.is_alphanumeric() || " -_".contains(character));
    text.replace(' ', "-")
}

/// The anchors of a page's headings. A heading that repeats gets "-1", "-2" and so on.
fn anchors(text: &str) -> BTreeSet<String> {
    let mut anchors: BTreeSet<String> = BTreeSet::new();
    for line in prose_lines(text).into_iter().filter(|line| line.starts_with('#')) {
        let plain = anchor(line.trim_start_matches('#'));
        let mut candidate = plain.clone();
        let mut repeat_count: usize = 0;
        while !anchors.insert(candidate) {
            repeat_count += 1;
            candidate = format!("{plain}-{repeat_count}");
        }
    }
    anchors
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
    let target: PathBuf = if file.is_empty() { page.to_owned() } else { page.parent().unwrap().join(file) };
    if fragment.is_empty() || !is_markdown(&target) {
        return target.exists();
    }
    std::fs::read_to_string(target).is_ok_and(|text| anchors(&text).contains(fragment))
}
