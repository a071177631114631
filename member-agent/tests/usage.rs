//! What the agent says to a command line that cannot work. Its work is tested with the manager, in `tests/integration`.

use std::process::Command;

#[test]
fn a_bad_command_line_is_refused_with_its_cause() {
    for (flags, code, cause) in [
        (&["--kubeconfig=/nonexistent/file"][..], 1, "cannot read the kubeconfig /nonexistent/file"),
        (&[], 1, "pass --kubeconfig"),
        (&["--leader-elect-lease-duration=5s"], 2, "must be above --leader-elect-renew-deadline"),
        (&["--healthz-addr=8080"], 2, "give :PORT"),
    ] {
        let mut agent = Command::new(env!("CARGO_BIN_EXE_member-agent"));
        let output = agent.args(flags).env_clear().env("KUBECONFIG", "/nonexistent/file").output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(code) && said.contains(cause), "{flags:?}: {} {said}", output.status);
    }
}
