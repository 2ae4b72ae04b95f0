use std::os::unix::fs::PermissionsExt;

use super::*;

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

#[test]
fn protocol_server_and_client_take_at_most_50_lines() {
    let files = template::package(Kind::Service, &name("board"));
    let code = files.iter().filter(|(path, _)| path.ends_with(".rs") && path != "src/tests.rs");
    let lines: Vec<_> = code.map(|(_, text)| text.lines().count()).collect();
    assert!(lines.len() == 3 && lines.iter().sum::<usize>() <= 50, "{lines:?}");
}

#[test]
fn a_name_that_would_not_work_is_refused() {
    for (text, cause) in [
        ("", "starts with a letter"),
        ("Board", "only a to z"),
        ("9lives", "starts with a letter"),
        ("a--b", "between words"),
        ("../up", "only a to z"),
        ("my board", "only a to z"),
        ("tablé", "only a to z"),
        ("a-name-of-25-characters-x", "at most 24"),
        ("match", "keyword"),
        ("proc-macro", "part of Rust"),
        ("build", "cargo"),
        ("time", "shell"),
    ] {
        let message = text.parse::<Name>().unwrap_err();
        assert!(message.contains(cause), "{text}: {message}");
    }
    let is_usable = |kind, text| template::check_name(kind, &name(text)).is_ok();
    assert!(!is_usable(Kind::Service, "result") && !is_usable(Kind::Driver, "card"));
    assert!(is_usable(Kind::Service, "hello") && is_usable(Kind::Service, "name"));
    assert!(is_usable(Kind::Service, "card") && is_usable(Kind::App, "result"));
    assert_eq!(name("my-board_2").as_trait(), "MyBoard2");
}

#[test]
fn a_system_file_keeps_its_comments_and_its_layout() {
    for (before, after) in [
        ("uses = [\"a\"] # why\n", "uses = [\"a\", \"b\"] # why\n"),
        ("uses = [\n  \"a\", # why\n]\n", "uses = [\n  \"a\", # why\n  \"b\",\n]\n"),
        ("uses = []", "uses = [\"b\"]\n"),
        ("# the end", "uses = [\"b\"]\n# the end\n"),
    ] {
        for (mark, line_end) in [("", "\n"), ("\u{feff}", "\r\n")] {
            let file = |rest| {
                format!("{mark}# Mine.\n[program.x]\n\n[program.sh]\nmain = true\n{rest}")
                    .replace('\n', line_end)
            };
            let edited = edit::add_service(&file(before.into()), &name("b"), "\n[program.b]\n");
            assert_eq!(edited.unwrap(), file(after.to_owned() + "\n[program.b]\n"));
        }
    }
}

#[test]
fn members_stay_in_order() {
    let manifest = |members| format!("[workspace]\nmembers = {members}\n");
    for (before, after) in [
        ("[]", r#"["b"]"#),
        (r#"["c"]"#, r#"["b", "c"]"#),
        ("[\n  \"a\", # first\n  \"c\",\n]", "[\n  \"a\", # first\n  \"b\",\n  \"c\",\n]"),
    ] {
        assert_eq!(edit::add_member(&manifest(before), "b", None).unwrap(), manifest(after));
    }
}

#[test]
fn nothing_changes_unless_everything_can() {
    let root = tempfile::tempdir().unwrap();
    let [open, locked] = ["open", "locked"].map(|file| root.path().join(file));
    [&open, &locked].map(|file| fs::write(file, "old")).into_iter().for_each(Result::unwrap);
    fs::set_permissions(&locked, fs::Permissions::from_mode(0o444)).unwrap();

    let mut changes = Changes::new(root.path().join("new"));
    changes.add_all(template::package(Kind::App, &name("new")));
    changes.replace(open.clone(), "new".into());
    changes.replace(locked, "new".into());
    assert!(format!("{:#}", changes.apply(|_| Ok(())).unwrap_err()).ends_with("it is read-only"));
    assert_eq!(fs::read_to_string(open).unwrap(), "old");
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 2);
}
