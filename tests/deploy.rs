//! `scripts/deploy` against real ssh servers, on test hosts that share no folder.

use std::io::Write;
use std::process::Command;

/// Runs on the login host, in a folder that holds `hostfile`. node3 has no ssh server, and only
/// node1 can be reached without naming the user.
const CLUSTER: &str = r#"
set -e
command -v dropbear >/dev/null || { echo "dropbear-bin is not installed" >&2; exit 125; }
mkdir -m 700 bin disk home home/.ssh
ssh-keygen -q -t ed25519 -N '' -f key
cp key.pub home/.ssh/authorized_keys
dropbearkey -t ed25519 -f host-key &>/dev/null
echo "tester:x:1000:1000::$PWD/home:/bin/bash" >passwd
printf '%s\n' "IdentityFile $PWD/key" 'UserKnownHostsFile /dev/null' 'StrictHostKeyChecking no' \
    'LogLevel error' 'Host node1' 'User tester' >ssh-config
printf '#!/bin/sh\nexec %s -F %s "$@"\n' "$(command -v ssh)" "$PWD/ssh-config" >bin/ssh
chmod +x bin/ssh
for node in node1 node2; do
    on $node "mount -t tmpfs disk disk && mount --bind passwd /etc/passwd &&
        echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start &&
        unshare --map-user=1000 --map-group=1000 dropbear -s -r $PWD/host-key -P /dev/null"
done
export PATH=$PWD/bin:$PATH OMPI_MCA_plm_rsh_agent=ssh HYDRA_LAUNCHER=ssh
export HYDRA_LAUNCHER_EXEC=$PWD/bin/ssh
if [[ -n $UNLINKED ]]; then
    echo 'int f(void) { return 0; }' | cc -shared -xc - -o libabsent.so
    echo 'int f(void); int main(void) { return f(); }' | cc -xc - -L. -labsent -o unlinked
    export BINARY=unlinked
fi
status=0
"$DEPLOY" hostfile "$PWD/disk/bench" || status=$?
for node in node1 node2; do
    echo "$node has [$(ssh tester@$node ls "$PWD/disk/bench" 2>/dev/null)]"
done
test ! -e disk/bench -a ! -e injected
exit $status
"#;

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts");

/// Deploys rankbench, or else a program whose library is missing, and checks what is said.
fn deploy(hostfile: &str, unlinked: bool, statuses: &[i32], phrases: &[&str]) {
    // ssh's settings and passwd cannot hold every path that $TMPDIR may be.
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    std::fs::write(folder.path().join("hostfile"), hostfile).unwrap();
    let output = Command::new("timeout")
        .args(["120", &format!("{SCRIPTS}/hosts"), "3", CLUSTER])
        .current_dir(&folder)
        .env("DEPLOY", format!("{SCRIPTS}/deploy"))
        .env("BINARY", env!("CARGO_BIN_EXE_rankbench"))
        .env("MPIRUN", std::env::var("RANKBENCH_TEST_MPIRUN").unwrap_or("mpirun".into()))
        .env("UNLINKED", if unlinked { "yes" } else { "" })
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let status = output.status.code().unwrap();
    if status == 125 && std::env::var("CI").as_deref() != Ok("true") {
        // Past the test runner's capture.
        return std::io::stderr().write_all(format!("SKIPPED: {said}").as_bytes()).unwrap();
    }
    assert!(statuses.contains(&status), "status {status}\n{said}");
    for phrase in phrases {
        assert!(said.contains(phrase), "no '{phrase}' in\n{said}");
    }
}

#[test]
fn hostfiles_are_read_as_people_write_them() {
    let open_mpi =
        "\u{feff}# rack 1\r\n\r\n  node1 slots=2 # login\r\ntester@node2\tslots = 4\r\nnode1";
    let mpich = "node1:2 binding=user:0,1\n\nnode2:4 user=tester\n#node3\nnode2:1\n";
    let phrases =
        ["node1 has [rankbench]", "node2 has [rankbench]", "node1, node2 (2 hosts, 2 ranks)"];
    for hostfile in [open_mpi, mpich] {
        // The doctor's verdict on this machine is not what is tested.
        deploy(hostfile, false, &[0, 3], &phrases);
    }
}

#[test]
fn every_unreachable_host_is_named_and_the_rest_are_served() {
    let phrases = ["failed on 2 of 3 hosts: node3 node2", "port 2222", "node1 has [rankbench]"];
    deploy("node3\ntester@node2 port=2222\nnode1\n", false, &[1], &phrases);
}

#[test]
fn a_missing_library_is_named_and_nothing_is_left() {
    deploy("node1\n", true, &[1], &["node1: libabsent.so => not found", "node1 has []"]);
}

#[test]
fn names_that_are_not_hosts_stay_text_and_stop_everything() {
    for name in ["$(touch${IFS}injected)", "node1;>injected", "-oProxyCommand=>injected", "*"] {
        deploy(&format!("node1\n{name}\n"), false, &[2], &["line 2", name, "node1 has []"]);
    }
    deploy("# nothing\n\n", false, &[2], &["names no host"]);
}
