//! No report panics on a record that parses, however little sense it makes.

use proptest::prelude::*;
use proptest::sample::Index;
use rankbench_report::record::Record;
use rankbench_report::{compare, csv, html, junit, limits, osu, table};
use serde_json::{Value, json};

use crate::assert_fits;
use crate::fixture::{MARKUP, everything, over_time};

fn odd_value_like(value: &Value, pick: Index) -> Value {
    let choices = match value {
        Value::Number(number) if number.is_f64() => json!([0, -1e-6, 5e-324, 1e-300, 1.7e308]),
        Value::Number(_) => json!([0, 1, 77, u64::MAX]),
        Value::String(_) => json!(["", MARKUP, "\u{1b}[2J\n\0", "x".repeat(300)]),
        Value::Bool(flag) => json!([!flag]),
        Value::Array(items) => json!([[], items.iter().chain(items).collect::<Vec<_>>()]),
        _ => json!([null, {}]),
    };
    pick.get(choices.as_array().unwrap()).clone()
}

fn pointers(value: &Value, path: String) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(map) => map.iter().map(|(key, child)| (key.clone(), child)).collect(),
        Value::Array(items) => (0..).map(|at: u32| at.to_string()).zip(items).collect(),
        _ => Vec::new(),
    };
    let below = children.iter().flat_map(|(key, child)| pointers(child, format!("{path}/{key}")));
    below.chain([path.clone()]).collect()
}

/// `record` after those of the edits that leave it a record.
fn mangled(record: &Record, edits: &[(Index, Index)]) -> Record {
    let mut document = json!(record);
    let places = pointers(&document, String::new());
    for &(place, pick) in edits {
        let place = place.get(&places);
        let Some(value) = document.pointer_mut(place) else { continue };
        let before = std::mem::replace(value, odd_value_like(value, pick));
        if <Record as serde::Deserialize>::deserialize(&document).is_err() {
            *document.pointer_mut(place).unwrap() = before;
        }
    }
    serde_json::from_value(document).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(100))]

    #[test]
    fn no_report_panics(edits in prop::array::uniform6(prop::collection::vec(any::<(Index, Index)>(), 0..100))) {
        let bounds = ["latency < 1 us", "p99 < 1 us", "bandwidth > 1 GB/s", "rate > 1M", "gap spread < 1 us"];
        let bounds = bounds.map(|limit| limit.parse().unwrap());
        let mut sound = everything(4, 1.0);
        sound.results.retain(|outcome| match outcome.params.get("chunks") {
            Some(chunks) => chunks.as_u64() < Some(3),
            None => [8, 2048, 4096].contains(&outcome.size) || !outcome.links.is_empty(),
        });
        sound.results.push(over_time("node1"));
        sound.checks = limits::check(&sound, 0, &bounds).unwrap();
        let records = edits.map(|edits| mangled(&sound, &edits));
        for record in &records {
            let _ = (limits::check(record, 0, &bounds), osu::render(record));
            table::record(record, table::Style { per_rank: true, histograms: true, markdown: false });
            csv::write(record, std::io::sink()).unwrap();
            roxmltree::Document::parse(&junit::render(record).unwrap()).unwrap();
            assert_fits(&limits::table(record));
        }
        for old_launches in [1, 3] {
            let (old, new) = records.split_at(old_launches);
            if let Ok(comparison) = compare::compare(old, new, 0.05) {
                assert_fits(&comparison.to_string());
                serde_json::to_string(&comparison).unwrap();
            }
        }
        html::render(&records.map(|record| (String::new(), record))).unwrap();
    }
}
