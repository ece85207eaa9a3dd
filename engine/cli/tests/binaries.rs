//! The binaries run. The Python tests try the same commands in depth, as the package installs them.

use std::process::Command;

fn run(program: &str, arguments: &[&str]) -> std::io::Result<(Option<i32>, String)> {
    let output = Command::new(program).args(arguments).output()?;
    Ok((output.status.code(), String::from_utf8_lossy(&output.stdout).into()))
}

#[test]
fn the_binaries_answer_and_give_their_exit_codes() -> std::io::Result<()> {
    let (folder, brainlake) = (tempfile::tempdir()?, env!("CARGO_BIN_EXE_brainlake"));
    let [brain, file] = ["brain", "rows.csv"].map(|name| folder.path().join(name).display().to_string());
    std::fs::write(&file, "id,n\na,1\nb,2\n")?;
    assert_eq!(run(brainlake, &["count", &brain])?.0, Some(1));
    assert_eq!(run(brainlake, &["load", &brain, &file, "--id", "id"])?.0, Some(0));
    let sum = ["sql", &brain, "select sum(n) as n from entities", "--json"];
    assert_eq!(run(brainlake, &sum)?, (Some(0), "[{\"n\":3}]\n".into()));
    assert_eq!(run(env!("CARGO_BIN_EXE_cynapse"), &["--no-such-flag"])?.0, Some(2));
    Ok(())
}
