//! The reports that are pure functions of records, on synthetic ones.

mod any_record;
mod compare;
mod described;
pub mod fixture;
mod formats;
mod limits;
mod load;
mod migration;
mod program;
mod simulation;

#[track_caller]
fn assert_holds(text: impl ToString, part: &str) {
    let text = text.to_string();
    let unwrapped = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(unwrapped.contains(part), "no `{part}` in:\n{text}");
}

#[track_caller]
fn assert_refused<T>(result: rankbench_report::Result<T>, part: &str) {
    let Err(error) = result else { panic!("not refused with `{part}`") };
    assert_eq!(error.status(), 2);
    assert_holds(error, part);
}

#[track_caller]
fn assert_fits(text: &str) {
    assert!(text.lines().all(|line| line.chars().count() <= 100), "too wide:\n{text}");
}
