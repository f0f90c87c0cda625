//! Plan files, as `--dry-run` reads them.

mod support;

use proptest::prelude::*;
use support::{PROJECT, Scratch};

/// Each step as a command line, or the error.
fn arguments(text: &str) -> Result<Vec<String>, String> {
    let scratch = Scratch::new();
    scratch.write("plan.toml", text);
    let ran = scratch.run("rankbench suite plan.toml --dry-run");
    if ran.status != 0 {
        return Err(ran.exited(2).stderr);
    }
    let steps = ran.stdout.lines().take_while(|line| !line.starts_with("In all"));
    let steps = steps.filter(|line| !line.starts_with(' ')).filter_map(|it| it.rsplit_once(": "));
    Ok(steps.map(|(arguments, _)| arguments.into()).collect())
}

#[test]
fn each_plan_in_the_folder_is_built_in_with_its_summary() {
    for path in std::fs::read_dir(format!("{PROJECT}/plans")).unwrap().map(|it| it.unwrap().path())
    {
        let (name, text) =
            (path.file_stem().unwrap().display(), std::fs::read_to_string(&path).unwrap());
        let summary = text.lines().next().unwrap().strip_prefix("# ").unwrap();
        let command = format!("rankbench list && rankbench suite {name} --dry-run");
        Scratch::new().run(&command).exited(0).prints(&[&format!("{name} {summary}"), "In all: "]);
    }
}

#[test]
fn the_sample_of_format_1_opens_whole() {
    let steps = arguments(include_str!("samples/plan-1.toml")).unwrap();
    let expected = [
        "ping-pong --sizes=8 --limit=latency < 2 us",
        "bandwidth --sizes=8,1M --bidirectional --window=16 --max-time=50ms --limit=bandwidth > 90 Gbit/s",
    ];
    assert_eq!(steps, expected);
}

#[test]
fn a_plan_from_windows_reads_like_a_clean_one() {
    let clean = "[[step]]\npattern = \"fan-in\"\nsizes = \"8\"\nreceiver-mode = \"threads\"\n";
    let typed = "\u{feff}Format = \"1\"\r\n[[Step]]\r\nPattern = \" Fan_In \"\r\n\r\nSIZES = 8\r\nreceiver_mode = \"threads\"\r\n";
    assert_eq!(arguments(typed).unwrap(), arguments(clean).unwrap());
}

#[test]
fn a_mistake_is_reported_with_its_line() {
    let mistakes = [
        ("sizes = \"4M..1\"", "line 3: invalid value '4M..1'"),
        ("sises = 8", "line 3: unexpected argument '--sises'"),
        ("sizes = 1M", "line 3"),
        ("seed = 2", "line 3: 'seed' holds for the whole launch"),
        ("limits = { latency = \"< 2 parsecs\" }", "line 3"),
        ("limits = { bandwidth = \"> 1 MB/s\" }", "line 1: the limit"),
        (
            "[[step]]\npattern = \"bandwith\"",
            "line 4: there is no pattern 'bandwith'; the nearest is 'bandwidth'",
        ),
        ("[[step]]\nsizes = 8", "line 3: this step names no pattern"),
    ];
    for (line, expected) in mistakes {
        let error = arguments(&format!("[[step]]\npattern = \"ping-pong\"\n{line}\n")).unwrap_err();
        assert!(error.contains(expected), "{line}: {error}");
    }
    assert!(arguments("format = 2").unwrap_err().contains("upgrade"));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(200))]

    #[test]
    fn any_step_is_made_or_refused_with_a_line(
        pattern in "ping-pong|probe|cas|all-pairs|scatter-gather",
        keys in prop::collection::vec((
            "sizes|threads|window|match|limits|serial|region|contention|reps|theta|help",
            "[0-9]{1,3}|-1|true|1e400|nan|\\[1, \"a\"\\]|\\{ a = 1 \\}|\"[-0-9a-zK.,<]{0,6}\"",
        ), 0..4),
    ) {
        let lines: Vec<_> = keys.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
        match arguments(&format!("[[step]]\npattern = \"{pattern}\"\n{}", lines.concat())) {
            Ok(steps) => prop_assert!(steps[0].starts_with(&pattern)),
            Err(error) => prop_assert!(error.contains("error: plan.toml, line "), "{}", error),
        }
    }
}
