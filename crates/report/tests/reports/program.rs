//! The `rankbench-report` program, and what it takes to build.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::assert_holds;
use crate::fixture::everything;

/// The exit status, and standard output followed by standard error.
fn run(folder: &Path, words: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rankbench-report"));
    let output = command.args(words.split(' ')).current_dir(folder).env_clear().output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

#[test]
fn every_command_runs() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    for (name, scale) in [("old.json", 1.0), ("new.json", 2.0)] {
        fs::write(folder.join(name), json!(everything(4, scale)).to_string()).unwrap();
    }
    for (words, status, part) in [
        ("show old.json", 0, "8 B 0.1108"),
        ("show old.json --per-rank", 0, "node2 sender"),
        ("show old.json --markdown", 0, "## ping-pong on mpi"),
        ("show old.json --csv", 0, "ping-pong,mpi,8,latency,1.108"),
        ("show old.json --osu", 0, "# Size Latency (us) 1 0.11"),
        ("compare old.json new.json --json c.json", 3, "Regression beyond 5%"),
        ("compare new.json old.json", 0, "No regression"),
        ("--version", 0, env!("CARGO_PKG_VERSION")),
        ("--help", 0, "Usage: rankbench-report"),
        ("show absent.json", 2, "absent.json: cannot be read"),
        ("report old.json -o new.json", 2, "is a record, and would be lost"),
        ("ping-pong", 2, "unrecognized subcommand"),
    ] {
        let (found, text) = run(folder, words);
        assert_eq!(found, status, "{words}: {text}");
        assert_holds(text, part);
    }
    let comparison: Value =
        serde_json::from_slice(&fs::read(folder.join("c.json")).unwrap()).unwrap();
    assert_eq!(comparison["points"][0]["verdict"], "slower");
    assert_eq!(comparison["figures"][0]["key"], "jitter_seconds");
    assert_eq!(comparison["figures"][0]["verdict"], "worse");

    assert_eq!(run(folder, "report old.json new.json -o r.html"), (0, String::new()));
    let page = fs::read_to_string(folder.join("r.html")).unwrap();
    assert!(page.contains("<title>rankbench: old.json, new.json</title>"));
}

#[test]
fn it_builds_with_rust_alone() {
    let words = "tree --offline --package rankbench-report --edges normal,build --prefix none";
    let output = Command::new(env!("CARGO")).args(words.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout).unwrap();
    let names = Vec::from_iter(tree.lines().filter_map(|line| line.split(' ').next()));
    assert!(names.contains(&"serde_json"), "{tree}");

    let tools = ["cc", "cmake", "bindgen", "pkg-config", "autotools", "build-probe-mpi", "mpi"];
    // This one holds the kernel's constants, as Rust.
    let is_binding = |name: &str| name.ends_with("-sys") && name != "linux-raw-sys";
    for name in names {
        assert!(!tools.contains(&name) && !is_binding(name), "{name} needs more than Rust");
    }
}
