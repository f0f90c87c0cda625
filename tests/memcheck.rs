//! The unsafe layer that all transports share, under valgrind.

mod support;

use support::{PROJECT, Ran, Scratch};

fn under_valgrind(cargo: &str, arguments: &str) -> Option<Ran> {
    let scratch = Scratch::new();
    if scratch.run("command -v valgrind").status != 0 {
        support::cannot_run("valgrind is missing");
        return None;
    }
    let check =
        "valgrind --quiet --error-exitcode=9 --leak-check=full --errors-for-leak-kinds=definite";
    let program = support::built(cargo);
    Some(
        scratch
            .run(&format!("cd '{PROJECT}' && {check} '{}' {arguments}", program.display()))
            .exited(0),
    )
}

#[test]
fn memory_and_the_ledger_are_clean() {
    let Some(ran) =
        under_valgrind("test -p rankbench-transport --lib --no-run", "memory:: ledger::")
    else {
        return;
    };
    ran.prints(&["wakes_a_waiter ... ok", "stay_inside_their_memory ... ok"]);
}
