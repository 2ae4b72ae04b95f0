use skerry::test::Program;

use super::*;

#[skerry::test]
fn the_greeting_names_the_group() -> Result<()> {
    let check = || assert_eq!(greeting("you"), "Hello, you, from group 2");
    assert!(Program::new("check", check).group(2).start()?.wait()?.success());
    Ok(())
}
