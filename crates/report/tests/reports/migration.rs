//! Records without descriptions, against the reports that were made of them at the time.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankbench_report::record::{Links, Outcome, Record};
use rankbench_report::{csv, html, limits, load, osu, table};
use serde_json::{Value, json};

const RECORDS: [&str; 2] = ["two-ranks", "four-ranks"];

fn path(name: &str, ending: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/undescribed/{name}.{ending}"))
}

fn saved(name: &str, ending: &str) -> String {
    fs::read_to_string(path(name, ending)).unwrap()
}

fn loaded(name: &str) -> Record {
    load::record(&path(name, "json")).unwrap()
}

fn first<'a>(record: &'a Record, pattern: &str) -> &'a Outcome {
    record.results.iter().find(|it| it.pattern == pattern).unwrap()
}

fn assert_within(old: &Value, new: &Value, place: &str) {
    let within = |key: String, old, new| assert_within(old, new, &format!("{place}/{key}"));
    match old {
        Value::Object(old) => old.iter().for_each(|(key, it)| within(key.clone(), it, &new[key])),
        Value::Array(old) => {
            (0..).zip(old).for_each(|(at, it)| within(at.to_string(), it, &new[at]))
        }
        _ => assert_eq!(old, new, "{place}"),
    }
}

#[test]
fn nothing_is_lost_and_a_described_record_is_left_alone() {
    for name in RECORDS {
        let mut record = loaded(name);
        assert_within(&serde_json::from_str(&saved(name, "json")).unwrap(), &json!(record), name);

        record.results[0].description.osu = None;
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, json!(record).to_string()).unwrap();
        assert_eq!(load::record(file.path()), Ok(record));
    }
}

#[test]
fn the_tables_differ_only_in_a_few_titles_and_words() {
    for name in RECORDS {
        let record = loaded(name);
        let (old, new) = (saved(name, "txt"), table::record(&record, table::Style::default()));
        let successes = format!(" {}", first(&record, "cas").figures["successes"]);
        for (old, new) in old.split("\n\n").zip_eq(new.split("\n\n")) {
            let [old_words, new_words] = [old, new].map(|it| it.split_whitespace().join(" "));
            if old.contains("successes") {
                let expected = old_words.replace("successes", "success rate");
                assert_eq!(new_words.replace(" successes", "").replace(&successes, ""), expected);
            } else if old.contains("ns/msg") {
                assert_eq!(new_words, old_words.replace("ns/msg", "ns").replace(" - ", " 0 "));
            } else if old.starts_with("No suspects") {
                assert_eq!(new.trim_end(), "No suspects: no slow hosts or links found.");
            } else {
                assert_eq!(new, old);
            }
        }
    }
}

#[test]
fn osu_is_the_same() {
    for name in RECORDS {
        assert_eq!(osu::render(&loaded(name)).unwrap(), saved(name, "osu"));
    }
}

#[test]
fn the_csv_gains_only_the_algorithm_bandwidth() {
    let rows = |bytes: &[u8]| -> Vec<BTreeMap<String, String>> {
        ::csv::Reader::from_reader(bytes).deserialize().try_collect().unwrap()
    };
    for name in RECORDS {
        let mut bytes = Vec::new();
        csv::write(&loaded(name), &mut bytes).unwrap();
        for (old, mut new) in rows(saved(name, "csv").as_bytes()).into_iter().zip_eq(rows(&bytes)) {
            let algorithm = new.remove("algorithm_bytes_per_second").unwrap_or_default();
            let has_bus =
                old.get("bus_bytes_per_second").is_some_and(|it| !["", "0e0"].contains(&&**it));
            assert_eq!(algorithm, if has_bus { &old["bytes_per_second"] } else { "" });
            assert_eq!(new, old);
        }
    }
}

#[test]
fn what_no_table_shows_is_described_too() {
    let record = loaded("two-ranks");
    let titles =
        |pattern| first(&record, pattern).description.figures.iter().map(|it| &it.title).join(", ");
    assert_eq!(titles("barrier"), "rank mean");
    assert_eq!(titles("allreduce"), "rank mean, algorithm, bus");
    assert_eq!(first(&record, "all-pairs").description.links, Some(Links::All));
    let both_ways = record.results.iter().filter(|it| it.description.both_ways);
    assert_eq!(both_ways.map(|it| &it.params["bidirectional"]).collect_vec(), [true]);

    let step = first(&record, "allreduce").step;
    let bounds = ["bus > 1 B/s", "bus > 1 TB/s"].map(|limit| limit.parse().unwrap());
    let checks = limits::check(&record, step, &bounds).unwrap();
    assert_eq!(checks.iter().map(|it| it.passed).collect_vec(), [true, false]);

    let page = html::render(&[("run".into(), record)]).unwrap();
    assert!(page.contains("scatter-gather: zero-copy against copy-out"));
    assert!(page.contains("all-pairs: bandwidth of every link"));
    assert!(!page.contains("bisection: bandwidth of every link"));
}
