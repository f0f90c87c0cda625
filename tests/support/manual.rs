//! The fenced blocks of the README and the manual.
//!
//! A block marked `sh` runs here, `sh hosts` on test hosts and `sh lab` in the lab. One marked
//! `sh untested` needs a real cluster, or would start the tests themselves.

use super::{IS_OPEN_MPI, MPIRUN, PROJECT};

/// Each page's name and text.
pub fn pages() -> Vec<(String, String)> {
    let docs =
        std::fs::read_dir(format!("{PROJECT}/docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = docs
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .chain([format!("{PROJECT}/README.md").into()]);
    paths.map(|path| (path.display().to_string(), std::fs::read_to_string(path).unwrap())).collect()
}

/// The blocks that are marked exactly `mark`.
pub fn blocks(mark: &str) -> Vec<String> {
    let of_page = |(_, text): (String, String)| {
        let fenced =
            text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
        fenced
            .filter(|(info, _)| *info == mark)
            .map(|(_, body)| body.to_owned())
            .collect::<Vec<_>>()
    };
    let blocks: Vec<_> = pages().into_iter().flat_map(of_page).collect();
    assert!(!blocks.is_empty(), "no block is marked {mark}");
    blocks
}

/// A script that fails if any command of `block` does. A verdict (exit status 3) is no failure.
pub fn script(block: &str) -> String {
    assert!(!block.contains("hostfiles/"), "the example hostfiles name nobody's hosts");
    let crowd = if *IS_OPEN_MPI { "--oversubscribe" } else { "" };
    format!(
        "trap 's=$?; [ $s = 3 ] || exit $s' ERR\nmpirun() {{ command {} {crowd} \"$@\"; }}\n{block}\ntrue",
        *MPIRUN
    )
}
