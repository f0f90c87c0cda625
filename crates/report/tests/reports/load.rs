use std::fs;

use proptest::prelude::*;
use rankbench_report::load;
use rankbench_report::record::Record;
use serde_json::json;

use crate::assert_refused;
use crate::fixture::{everything, point, record};

fn load_bytes(bytes: impl AsRef<[u8]>) -> rankbench_report::Result<Record> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    load::record(file.path())
}

#[test]
fn a_byte_order_mark_and_unknown_fields_are_ignored() {
    let record = everything(4, 1.0);
    let mut document = json!(record);
    document["later"] = json!([1]);
    document["results"][0]["later"] = json!({});
    assert_eq!(load_bytes(format!("\u{FEFF}{document}\r\n")), Ok(record));
}

#[test]
fn each_kind_of_bad_file_is_named() {
    for (bytes, why) in [
        (&b""[..], "truncated"),
        (b"# OSU MPI Latency Test", "not a rankbench record"),
        (br#"{"results": []}"#, "not a rankbench record"),
        (br#"{"format": 2, "results": "other"}"#, "newer format 2"),
        (br#"{"format": 1}"#, "damaged"),
        (b"\xFF\xFE{\0", "UTF-8"),
    ] {
        assert_refused(load_bytes(bytes), why);
    }
    assert_refused(
        load_bytes(json!(Record { format: 2, ..record(2, vec![]) }).to_string()),
        "newer",
    );
    assert_refused(load::record("absent.json".as_ref()), "absent.json: cannot be read");
}

#[test]
fn a_folder_gives_its_json_files_in_order() {
    let folder = tempfile::tempdir().unwrap();
    assert_refused(load::records(folder.path()), "no *.json");
    for (name, ranks) in [("b.JSON", 2), ("a.json", 1), ("._a.json", 3), ("c.txt", 4)] {
        fs::write(folder.path().join(name), json!(record(ranks, vec![])).to_string()).unwrap();
    }
    assert_eq!(load::records(folder.path()), Ok(vec![record(1, vec![]), record(2, vec![])]));
    assert_eq!(load::records(&folder.path().join("a.json")), Ok(vec![record(1, vec![])]));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(200))]

    #[test]
    fn times_come_back_exactly_and_any_cut_is_noticed(
        seconds in 1e-9..1e-3f64,
        cut: prop::sample::Index,
    ) {
        let record = record(2, vec![point("ping-pong", 8, seconds)]);
        let text = serde_json::to_string(&record).unwrap();
        prop_assert_eq!(load_bytes(&text), Ok(record));
        assert_refused(load_bytes(&text[..cut.index(text.len())]), "truncated");
    }
}
