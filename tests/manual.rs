//! The manual says what the program does.

mod support;

use rankbench::transport::Capability;
use support::{PROJECT, Ran, Scratch, manual};

#[test]
fn its_commands_run() {
    for block in manual::blocks("sh") {
        Scratch::new().run(&manual::script(&block)).exited(0);
    }
}

fn on_hosts(block: &str) -> Option<Ran> {
    let files = "cp $HOSTFILE hosts; cp $TOPOLOGY topology.conf";
    Scratch::new().on_hosts(4, &format!("{files}\n{}", manual::script(block)))
}

#[test]
fn its_cluster_commands_run_on_test_hosts() {
    manual::blocks("sh hosts")
        .iter()
        .map_while(|block| on_hosts(block))
        .for_each(|ran| _ = ran.exited(0));
}

#[test]
fn each_patterns_example_runs() {
    // Registration needs a device; the manual has it among the commands for the lab.
    for about in
        rankbench::patterns::built_in().patterns().filter(|it| it.needs != Capability::Registration)
    {
        let help = Scratch::new()
            .run(&format!("rankbench {} --help", about.name))
            .exited(0)
            .prints(&["What is timed: ", about.example]);
        assert!(help.stdout.lines().all(|line| line.chars().count() <= 100));
        let ran = match about.example.contains("--hostfile hosts") {
            true => on_hosts(about.example),
            false => {
                Some(Scratch::new().run(&manual::script(&format!("{} --reps 1", about.example))))
            }
        };
        ran.map(|ran| ran.exited(0));
    }
}

#[test]
#[cfg(feature = "verbs")]
fn its_table_of_patterns_is_the_registrys() {
    let page = std::fs::read_to_string(format!("{PROJECT}/docs/patterns.md")).unwrap();
    let rows = page
        .lines()
        .skip_while(|line| !line.starts_with("|---"))
        .skip(1)
        .take_while(|line| !line.is_empty());
    let words = rows
        .collect::<String>()
        .replace(['|', '`'], " ")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    Scratch::new().run("rankbench list").prints(&[&format!("pattern transports {words} suite")]);
}

#[test]
fn its_code_is_the_examples() {
    let read = |name| std::fs::read_to_string(format!("{PROJECT}/examples/{name}.rs")).unwrap();
    let example = ["ring", "counter"].map(read).concat();
    manual::blocks("rust").iter().for_each(|block| assert!(example.contains(block), "{block}"));
}

#[test]
fn its_links_lead_somewhere() {
    for (page, text) in manual::pages() {
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.starts_with("http")) {
            assert!(
                std::path::Path::new(&page).with_file_name(target).exists(),
                "{page}: {target}"
            );
        }
    }
}
