use skerry::test::Program;

use super::*;

const SERVICE: &str = "{{name}}";

#[skerry::test]
fn each_session_counts_its_own_calls() -> Result<()> {
    let _server = Program::new("server", main).serves(SERVICE).group(2).start()?;
    let first = {{Name}}Client::connect(SERVICE)?;
    let second = {{Name}}Client::connect(SERVICE)?;
    assert_eq!(first.greet("you")?, "Hello, you, from group 2 (call 1)");
    assert_eq!(first.greet("you")?, "Hello, you, from group 2 (call 2)");
    assert_eq!(second.greet("me")?, "Hello, me, from group 2 (call 1)");
    Ok(())
}
