//! Imports point one way: among the folders of `src`, and among the files of each.

use std::collections::BTreeMap;
use std::path::Path;

/// The code at a path, without comments and tests.
fn code(path: &Path) -> String {
    if path.is_dir() {
        return path.read_dir().unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    let text = std::fs::read_to_string(path).unwrap();
    let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
    lines.filter(|line| !line.trim_start().starts_with("//")).collect()
}

/// The first names after `prefix`, or in the braces that follow it.
fn named(code: &str, prefix: &str) -> Vec<String> {
    let lists = code.split(prefix).skip(1).map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap(),
        None => rest.split(',').next().unwrap(),
    });
    let name = |item: &str| {
        item.trim().chars().take_while(|it| it.is_alphanumeric() || *it == '_').collect()
    };
    lists.flat_map(|list| list.split(',')).map(name).collect()
}

/// Each part of a folder, with the others that it names.
fn imports(folder: &str) -> BTreeMap<String, Vec<String>> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder);
    let part = |entry: std::io::Result<std::fs::DirEntry>| {
        let path = entry.unwrap().path();
        let (name, code) = (path.file_stem().unwrap().to_str().unwrap().to_owned(), code(&path));
        let names = match folder {
            "" => named(&code.replace("crate::schedules", "crate::schedule"), "crate::"),
            _ => [named(&code, "super::"), named(&code, &format!("crate::{folder}::"))].concat(),
        };
        // What comes through `mod.rs` would hide where it is from.
        let is_item = |it: &&String| !folder.is_empty() && it.starts_with(char::is_uppercase);
        assert_eq!(names.iter().find(is_item), None, "{}", path.display());
        (name.clone(), names.into_iter().filter(|other| *other != name).collect())
    };
    path.read_dir().unwrap().map(part).collect()
}

#[test]
fn there_is_no_circle() {
    for folder in ["", "cli", "diagnosis", "engine", "kernel", "pattern"] {
        let mut left = imports(folder);
        assert!(left.values().flatten().any(|name| left.contains_key(name)), "no import was found");
        while let Some(leaf) =
            left.keys().find(|it| !left[*it].iter().any(|it| left.contains_key(it)))
        {
            left.remove(&leaf.clone());
        }
        assert!(left.is_empty(), "a circle in src/{folder}, among {:?}", left.keys());
    }
}

#[test]
fn the_pattern_api_and_the_schedules_stand_alone() {
    let imports = imports("");
    for (folder, forbidden) in [
        ("pattern", ["kernel", "schedule"]),
        ("schedule", ["pattern", "kernel"]),
        ("engine", ["patterns", "kernel"]),
        ("diagnosis", ["engine", "host"]),
    ] {
        assert!(!imports[folder].iter().any(|name| forbidden.contains(&&name[..])), "{folder}");
    }
}
