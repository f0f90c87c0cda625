//! What emulation hides: our own instructions for each message on verbs, counted by callgrind.

use crate::Bench;

pub fn run(bench: &Bench) {
    // The rank under valgrind is the slower one, so it seldom polls in vain.
    let cases = [("send", "bandwidth", 0), ("receive", "bandwidth", 1), ("write", "write", 1)];
    for ((name, pattern, watched), pairs) in itertools::iproduct!(cases, [1, 4]) {
        let valgrind = "valgrind -q --tool=callgrind --toggle-collect='*Worker>::run' --compress-strings=no --callgrind-out-file=calls";
        let rank = |rank| {
            let tool = if rank == watched { valgrind } else { "" };
            format!(
                "{tool} rankbench {pattern} --transport verbs --queue-pairs {pairs} --sizes 8 --messages 64000 --reps 1 --timeout 10min --json -"
            )
        };
        let record = bench
            .scratch
            .run(&format!("{} {} : -np 1 {}", bench.mpirun(1, 1), rank(0), rank(1)))
            .record();
        let messages = (record.results[0].messages
            + record.results[0].resolved["untimed_messages"].as_u64().unwrap())
            as f64;
        let [ours, allocating] =
            own_costs(&bench.scratch.text("calls")).map(|count| count as f64 / messages);
        println!(
            "{name}, -q {pairs}: {ours:.0} instructions a message in rankbench; {allocating:.2} in allocators and mutexes"
        );
    }
}

/// The instructions in our binary, and those in anyone's allocation or mutex functions.
fn own_costs(profile: &str) -> [u64; 2] {
    let (mut object, mut function, mut is_call, mut sums) = ("", "", false, [0; 2]);
    for line in profile.lines() {
        match line.split_once('=') {
            Some(("ob", name)) => object = name,
            Some(("fn", name)) => function = name,
            Some(("calls", _)) => is_call = true,
            // The line after a call holds the callee's cost.
            None if line
                .starts_with(|first: char| first.is_ascii_digit() || "+-*".contains(first))
                && !std::mem::take(&mut is_call) =>
            {
                let cost: u64 =
                    line.split(' ').nth(1).and_then(|cost| cost.parse().ok()).unwrap_or(0);
                sums[0] += cost * u64::from(object.ends_with("/rankbench"));
                sums[1] += cost
                    * u64::from(
                        ["malloc", "free", "realloc", "utex"]
                            .iter()
                            .any(|name| function.contains(name)),
                    );
            }
            _ => {}
        }
    }
    sums
}
