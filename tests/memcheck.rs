//! The memory module's own tests, under valgrind.

mod support;

use support::{PROJECT, Scratch};

#[test]
fn the_memory_module_is_clean() {
    let scratch = Scratch::new();
    if scratch.run("command -v valgrind").status != 0 {
        return support::cannot_run("valgrind is missing");
    }
    let tests = support::built("test --lib --no-run");
    let check =
        "valgrind --quiet --error-exitcode=9 --leak-check=full --errors-for-leak-kinds=definite";
    let ran =
        scratch.run(&format!("cd '{PROJECT}' && {check} '{}' memory::", tests.display())).exited(0);
    ran.prints(&["wakes_a_waiter ... ok"]);
}
