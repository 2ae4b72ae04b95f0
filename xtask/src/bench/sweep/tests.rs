//! From a file's text to its runs, and from their output to CSV, tables and plots.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use skerry_cli::{Catalog, Description};

use super::experiment::{Experiment, Point, Run, Source};
use super::results::Results;
use super::store::Output;
use super::{report, svg, table};

const FILE: &str = r#"[program.work]
args = ["--size", "{size}"]

[axes]
size = 4
instances = [8, 64]
os = [{ kernels = 2, services = 1 }, { name = "big", kernels = 8, services = 4 }]

[plot.main]
x = "instances"
y = "parallel_efficiency"
"#;

fn check(text: &str, quick: bool) -> Result<Experiment> {
    let binaries = ["experiment", "linux", "m3fs", "pipes", "spawner", "work"];
    let source = Source::parse(Description { path: "my.toml".into(), text: text.into() })?;
    source.check(quick, &Catalog::from(binaries.map(|name| (name, name))))
}

fn edited(edits: &[(&str, &str)]) -> String {
    edits.iter().fold(FILE.into(), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replacen(old, new, 1)
    })
}

fn read(edits: &[(&str, &str)]) -> Experiment {
    check(&edited(edits), false).unwrap_or_else(|error| panic!("{error}"))
}

fn column(experiment: &Experiment, name: &str) -> String {
    Vec::from_iter(experiment.points.iter().map(|point| point.settings[name].text())).join(" ")
}

/// The programs of a point's system file.
fn programs(point: &Point) -> toml::Value {
    toml::from_str::<toml::Table>(&point.runs[0].boot.system).unwrap()["program"].clone()
}

fn words(list: &toml::Value) -> Vec<String> {
    list.clone().try_into().unwrap()
}

fn results(experiment: &Experiment, print: impl Fn(&Point, &Run) -> String) -> Results<'_> {
    let output = |point, run| Output { stdout: print(point, run), ..Output::default() };
    let outputs = experiment.runs().map(|(point, run)| (&run.boot, output(point, run)));
    Results::new(experiment, &HashMap::from_iter(outputs))
}

fn first_table(results: &Results) -> String {
    let plot = &results.experiment.plots[0];
    let (series, by_program) = plot.series(&results.rows);
    table::table(plot, &series, by_program)
}

fn first_picture(results: &Results) -> String {
    let plot = &results.experiment.plots[0];
    let provenance = report::provenance(results, plot, "abc123");
    svg::draw(plot, &plot.series(&results.rows).0, &provenance).unwrap()
}

#[test]
fn axes_multiply_and_tables_move_together() {
    let experiment = read(&[]);
    assert_eq!(column(&experiment, "instances"), "8 8 64 64");
    assert_eq!(column(&experiment, "kernels"), "2 8 2 8");
    assert_eq!(column(&experiment, "services"), "1 4 1 4");
    assert!(column(&experiment, "os").starts_with("2 kernels, 1 service big"));
}

#[test]
fn ranges_count_or_multiply() {
    let sizes = |range: &str| {
        let only_size =
            [("[8, 64]", "1"), ("os = ", "# "), ("size = 4", &format!("size = {range}"))];
        column(&read(&only_size), "size")
    };
    assert_eq!(sizes("{ from = 0, to = 3 }"), "0 1 2 3");
    assert_eq!(sizes("{ from = 10, to = 35, step = 10 }"), "10 20 30");
    assert_eq!(sizes("{ from = 1, to = 64, times = 4 }"), "1 4 16 64");
    assert_eq!(sizes("[0.5, 2.0, true, '4K']"), "0.5 2 true 4K");
}

#[test]
fn quick_replaces_axes() {
    let text = format!("{FILE}[quick]\ninstances = 2\n");
    assert_eq!(column(&check(&text, true).unwrap(), "instances"), "2 2");
    assert_eq!(column(&check(&text, false).unwrap(), "instances"), "8 8 64 64");
    assert!(check(FILE, true).is_err());
}

#[test]
fn a_point_becomes_a_system_and_options() {
    let experiment = read(&[
        ("[axes]", "setup = 'mk {{{size}}}'\nreserve = '1M'\n[axes]"),
        ("size = 4", "size = 4\nseed = 7\ncost.control = 300"),
    ]);
    let point = &experiment.points[3];
    let programs = programs(point);
    assert_eq!(
        words(&programs["main"]["args"]).join("|"),
        "run|--instances|64|--services|4|--setup|mk {4}|--|/bin/work|--size|4"
    );
    assert_eq!(programs["m3fs"]["group"], vec![0, 2, 4, 6].into());
    assert_eq!(words(&programs["m3fs"]["args"]), ["--reserve", &(18 << 20).to_string()]);
    assert_eq!(
        point.runs[0].boot.options.join(" "),
        "--kernels=8 --pes=128 --mem=2048M --seed=7 --cost=control=300 --with=work"
    );
}

#[test]
fn services_beyond_the_kernels_get_folders() {
    let programs = programs(&read(&[("services = 1", "services = 6")]).points[0]);
    assert_eq!(programs["m3fs-2"]["group"], vec![0, 1].into());
    assert_eq!(programs["main"]["mounts"]["/fs2"], programs["m3fs-2"]["serves"][0]);
    let arguments = words(&programs["main"]["args"]).join(" ");
    assert!(arguments.contains("--folder /tmp --folder /fs1 --folder /fs2 --"), "{arguments}");
}

#[test]
fn equal_points_of_two_files_are_one_run() {
    let other = read(&[("[8, 64]", "[64, 128]\ncost.control = 100"), ("plot.main", "plot.other")]);
    let both = [read(&[]), other];
    let boots = both.iter().flat_map(Experiment::runs).map(|(_, run)| &run.boot);
    assert_eq!(HashSet::<_>::from_iter(boots).len(), 6);
}

#[test]
fn a_mistake_has_its_line_and_a_way_out() {
    for (old, new, line, phrase) in [
        ("args", "arg", 2, "did you mean `args`?"),
        ("program.work", "program.wrok", 1, "did you mean `work`?"),
        ("{size}", "{sise}", 2, "did you mean `size`?"),
        ("{size}", "{size", 2, "write `{{`"),
        ("args", "linux = 'no such thing'\nargs", 2, "not on the host's PATH"),
        ("size = 4", "size = 4\nseeds = 2", 6, "did you mean `seed`?"),
        ("size = 4", "size = 4\nseed = -1", 6, "a whole number from 0"),
        ("size = 4", "size = 4\ncost.controll = 1", 6, "did you mean `control`?"),
        ("size = 4", "size = 4\nkernels = 2", 8, "`kernels` is set twice"),
        ("size = 4", "size = 4\nprogram = 'wok'", 6, "did you mean `work`?"),
        ("size = 4", "size = 4\nmem = '40M'", 6, "too little"),
        ("size = 4", "size = []", 5, "at least one value"),
        ("size = 4", "size = [4, 4.0]", 5, "twice"),
        ("size = 4", "size = { from = 4, to = 2 }", 5, "a whole number from 4"),
        ("size = 4", "size = { from = 1, too = 2 }", 5, "did you mean `to`?"),
        ("size = 4", "size = { from = 0, to = 9_000_000_000_000 }", 5, "over 10000 points"),
        ("[8, 64]", "[8, 0]", 6, "a whole number from 1"),
        ("[8, 64]", "[8, 512]", 6, "has 192 PEs, and needs 256 for instances"),
        ("kernels = 8", "kernels = 65", 7, "from 1 to 64"),
        ("services = 1", "services = 3", 7, "a multiple"),
        (", services = 4", "", 7, "the same keys"),
        ("plot.main", "plot.'../up'", 9, "cannot be a name"),
        ("\"instances\"", "'instance'", 10, "did you mean `instances`?"),
        ("parallel_efficiency", "parallel-efficiency", 11, "did you mean `parallel_efficiency`?"),
        ("y = ", "where = { os = 'bug' }\ny = ", 11, "did you mean `big`?"),
        ("y = ", "reference = { paper = [[1]] }\ny = ", 11, "expected a pair"),
        ("[plot", "[quick]\ninstance = 1\n[plot", 10, "did you mean `instances`?"),
        ("[plot", "[figure.time]\n[plot", 9, "is built in"),
        ("[program", "system = 'gone.toml'\n[program", 1, "cannot read gone.toml"),
        ("[program", "debian = ['--purge']\n[program", 1, "not the name of a Debian package"),
    ] {
        let error = check(&edited(&[(old, new)]), false).err().expect(new).to_string();
        assert!(error.contains(&format!("my.toml:{line}:")) && error.contains(phrase), "{error}");
    }
}

#[test]
fn crlf_and_a_byte_order_mark_change_nothing() {
    let clean = edited(&[("\"--size\"", "'''two\nlines'''")]);
    let [clean, saved] = [clean.clone(), format!("\u{feff}{}", clean.replace('\n', "\r\n"))]
        .map(|text| check(&text, false).unwrap());
    assert_eq!(clean.points[0].runs[0].boot, saved.points[0].runs[0].boot);
    let picture = |it| first_picture(&results(it, |_, _| "figure parallel_efficiency 9".into()));
    assert_eq!(picture(&clean), picture(&saved));
}

#[test]
fn lines_combine_within_a_run_and_spread_over_seeds() {
    let text = "[program.work]\n[axes]\nseed = [1, 2, 6]\n\
        [figure.wait]\nby = ['bytes']\n[figure.done]\ncombine = 'sum'\n[figure.worst]\ncombine = 'max'\n\
        [plot.main]\nx = 'bytes'\ny = 'wait'\nreference = { paper = [[8, 50]] }";
    let experiment = check(text, false).unwrap();
    let results = results(&experiment, |_, run| {
        let seed = run.seed.as_ref().unwrap();
        format!(
            "hello\nfigure other x\nfigure wait 10 bytes=8\r\nfigure wait {seed}0 bytes=8\n\
             figure wait 0.25 bytes=1\nfigure done 2\nfigure done 3\nfigure worst 7\nfigure worst 4"
        )
    });
    let start = |csv: Vec<u8>| {
        let cut = |line: &str| line.split(",/bin/").next().unwrap().to_owned();
        Vec::from_iter(String::from_utf8(csv).unwrap().lines().skip(1).map(cut))
    };
    assert_eq!(
        start(results.csv("abc123").unwrap()),
        [
            "work,8,wait,20,10,35,1 2 6",
            "work,1,wait,0.25,0.25,0.25,1 2 6",
            "work,,done,5,5,5,1 2 6",
            "work,,worst,7,7,7,1 2 6"
        ]
    );
    assert_eq!(start(results.csv_by_seed("abc123").unwrap())[2], "work,8,wait,6,35");
    assert_eq!(
        first_table(&results),
        "  bytes        wait  paper\n      1       0.250      -\n      8  20.0 ±15.0   50.0\n"
    );
}

#[test]
fn a_figure_that_cannot_be_read_fails_its_run() {
    let experiment = read(&[("[plot", "[figure.wait]\nby = ['bytes']\n[plot")]);
    for (line, phrase) in [
        ("nothing", "no line such as"),
        ("figure wait NaN bytes=1", "expected a number"),
        ("figure wait 1", "`bytes` is missing"),
        ("figure wait 1 bytes=1 mode=hit", "does not list `mode`"),
        ("figure time 1 ns", "LABEL=VALUE"),
    ] {
        let results = results(&experiment, |_, _| line.into());
        let error = format!("{:#}", results.unreadable[0].2);
        assert!(error.contains(phrase) && results.rows.is_empty(), "{error}");
    }
}

#[test]
fn the_log_has_figures_too() {
    let output = Output { stderr: "[work@3] figure time 12\n".into(), ..Output::default() };
    assert_eq!(Vec::from_iter(read(&[]).figures.read(&output).unwrap().into_values()), [12.0]);
}

#[test]
fn what_else_varies_makes_the_series() {
    let headings = |edits: &[(&str, &str)]| {
        let experiment = read(edits);
        let print = |_: &_, _: &_| "figure parallel_efficiency 90\nfigure total_pes 70".into();
        let table = first_table(&results(&experiment, print));
        let cells = table.lines().next().unwrap().split("  ").filter(|cell| !cell.is_empty());
        Vec::from_iter(cells.map(str::trim)).join("|")
    };
    assert_eq!(headings(&[]), "instances|2 kernels, 1 service|big");
    assert_eq!(headings(&[("\"instances\"", "'total_pes'")]), "instances|2 kernels, 1 service|big");
    assert_eq!(headings(&[("\"instances\"", "'kernels'")]), "kernels|8 instances|64 instances");
    let one_point = ("y = ", "where = { instances = 8 }\ny = ");
    let same_kernels = [("\"instances\"", "'kernels'"), ("kernels = 2", "kernels = 8"), one_point];
    assert_eq!(headings(&same_kernels), "kernels|1 service|4 services");
}

#[test]
fn the_table_gives_the_mean_of_the_programs() {
    let experiment = read(&[("[axes]", "[program.pipes]\n[axes]"), ("os = ", "# ")]);
    let results = results(&experiment, |point, _| {
        let is_work = point.settings["program"].text() == "work";
        format!("figure parallel_efficiency {}", if is_work { 95 } else { 88 })
    });
    let table = first_table(&results);
    assert!(table.starts_with("  instances  work  pipes  mean\n          8  95.0   88.0  91.5\n"));
}

#[test]
fn users_text_stays_text() {
    let hostile = "=a,\"b\" </text><script>&\u{1b}é $(x)";
    let quoted = serde_json::to_string(hostile).unwrap();
    let experiment = read(&[
        ("size = 4", &format!("size = [{quoted}, -4]")),
        ("y = ", &format!("title = {quoted}\ny = ")),
    ]);
    assert_eq!(words(&programs(&experiment.points[0])["main"]["args"]).last().unwrap(), hostile);

    let results = results(&experiment, |_, _| "figure parallel_efficiency 90".into());
    let csv = results.csv("abc123").unwrap();
    let mut csv = csv::Reader::from_reader(&csv[..]);
    let headings = csv.headers().unwrap().clone();
    let records = Vec::from_iter(csv.records().map(Result::unwrap));
    let cell = |row: usize, name| &records[row][headings.iter().position(|it| it == name).unwrap()];
    assert_eq!([cell(0, "size"), cell(4, "size")], [&format!("'{hostile}"), "-4"]);
    assert_eq!([cell(0, "cost.control"), cell(0, "commit")], ["100", "abc123"]);

    let picture = first_picture(&results);
    assert!(picture.contains("&lt;/text&gt;&lt;script&gt;&amp;\\u{1b}é"));
    assert!(picture.contains("Skerry abc123") && picture.contains("control = 100 ns"));
    assert!(!picture.contains("<script") && !picture.contains('\u{1b}'));
    assert!(!first_table(&results).contains('\u{1b}'));
}

#[test]
fn the_manuals_example_is_a_valid_file() {
    let manual = include_str!("../../../../docs/sweeps.md");
    let example = manual.split("```toml\n").nth(1).and_then(|rest| rest.split("```").next());
    let example = example.unwrap().replace("notes", "work");
    assert!(check(&example, false).unwrap_or_else(|error| panic!("{error}")).points.len() > 1);
}
