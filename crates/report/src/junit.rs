//! A record's verdicts as JUnit XML, for CI systems.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::record::{Check, Outcome, Record};
use crate::{Result, failed};
use crate::{limits, points, verdict};

/// One test case for the run itself, and one for each check, suspect, skipped point, and
/// direction of a host that was diagnosed.
pub fn render(record: &Record) -> Result<String> {
    let name = record.run.suite.as_deref().unwrap_or("rankbench");
    let mut suite = TestSuite::new(name);
    suite.add_property(("mpi", record.run.mpi.as_str()));
    suite.add_property(("command", record.run.command.join(" ").as_str()));

    let ending = points::incompleteness(record).map_or_else(TestCaseStatus::success, |why| {
        because(TestCaseStatus::non_success(NonSuccessKind::Error), &why)
    });
    suite.add_test_case(case("run", "the run completes", ending));
    suite.add_test_cases(record.checks.iter().map(|check| checked(record, check)));
    suite.add_test_cases(record.suspects.iter().map(|suspect| {
        case("suspects", &suspect.hosts.join(", "), failure(&verdict::sentences(suspect)))
    }));
    suite.add_test_cases(record.results.iter().filter_map(|outcome| {
        let status = because(TestCaseStatus::skipped(), outcome.skipped.as_ref()?);
        Some(case("skipped", &points::point_label(outcome), status))
    }));
    suite.add_test_cases(record.results.iter().flat_map(hosts));

    let mut report = Report::new(name);
    report.add_test_suite(suite);
    report.to_string().map_err(|error| failed!("cannot write JUnit XML: {error}"))
}

fn hosts(outcome: &Outcome) -> impl Iterator<Item = TestCase> {
    let (quantity, point) = (points::Quantity::of(outcome), points::point_label(outcome));
    outcome.diagnosis.iter().flat_map(|it| &it.hosts).map(move |host| {
        let figure =
            host.time.map_or("not measured".into(), |time| quantity.show(outcome, time) + " alone");
        let status = if host.is_suspect { failure(&figure) } else { TestCaseStatus::success() };
        let mut case = case("hosts", &format!("{}: {point}", host.label()), status);
        case.set_system_out(figure);
        case
    })
}

fn checked(record: &Record, check: &Check) -> TestCase {
    let [limit, worst, point, _] = limits::cells(record, check);
    let found = format!("worst {worst} on {}", check.hosts.join(", "));
    let status = if check.passed { TestCaseStatus::success() } else { failure(&found) };
    let mut case = case("limits", &format!("{point}: {limit}"), status);
    case.set_system_out(found);
    case
}

fn case(class: &str, name: &str, status: TestCaseStatus) -> TestCase {
    let mut case = TestCase::new(name, status);
    case.set_classname(format!("rankbench.{class}"));
    case
}

fn failure(message: &str) -> TestCaseStatus {
    because(TestCaseStatus::non_success(NonSuccessKind::Failure), message)
}

fn because(mut status: TestCaseStatus, message: &str) -> TestCaseStatus {
    status.set_message(message);
    status
}
