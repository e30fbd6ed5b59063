//! A real model on llama.cpp. The model is tiny, so the test asserts only the structure of a turn.
//!
//! ```sh
//! tests/llama/setup.sh target/llama
//! LLAMA_DIR=$PWD/target/llama cargo test -p harness-cli -- --ignored llama
//! ```

use std::net::TcpListener;
use std::process::{Child, Stdio};

use crate::support::*;

const CHAT_TEMPLATE_PATH: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../tests/llama/template.jinja"
);

/// A `llama-server` process on loopback, killed on drop.
struct LlamaServer {
    child: Child,
    port: u16,
}

impl LlamaServer {
    /// Starts the server that `setup.sh` installed in `llama_directory`, and waits until it is
    /// ready.
    fn start_server(env: &TestEnvironment, llama_directory: &str) -> Self {
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let child = env
            .create_command(format!("{llama_directory}/env/bin/llama-server"))
            .args(["-m", &format!("{llama_directory}/model.gguf")])
            .args(["--chat-template-file", CHAT_TEMPLATE_PATH])
            .args(["--port", &port.to_string()])
            .args("--host 127.0.0.1 -c 4096 -np 1 --jinja --no-webui --temp 0".split(' '))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        // Constructed before the wait, so that a timeout also kills the process.
        let server = Self { child, port };
        let health_check = format!(
            "exec 3<>/dev/tcp/127.0.0.1/{port}; \
             printf 'GET /health HTTP/1.0\\r\\n\\r\\n' >&3; head -n 1 <&3"
        );
        wait_until("llama.cpp is ready", || {
            env.run_shell(&health_check).stdout.contains("200")
        });
        server
    }
}

impl Drop for LlamaServer {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}

/// Runs a short turn in the dialect `api`. The turn may end at its step or output limit.
fn run_limited_turn(env: &TestEnvironment, api: &str, extra_args: &[&str]) -> CommandOutput {
    let mut args = vec!["ask", "-m", "llamacpp/smol", "--api", api, "--mode", "plan"];
    args.extend(["--max-steps", "2", "--max-output-tokens", "60"]);
    args.extend(extra_args);
    let output = env.run_harness(&args);
    println!("{api}: {}{}", output.stderr, output.stdout);
    std::assert_matches!(output.exit_code, Some(0 | 3), "{output}");
    output
}

#[test]
#[ignore = "needs llama.cpp and a model: see tests/llama/setup.sh"]
fn llama_streams_tool_call_and_resumes_in_each_dialect() {
    let llama_directory =
        std::env::var("LLAMA_DIR").expect("LLAMA_DIR must be the directory given to setup.sh");
    let server_env = TestEnvironment::new();
    let server = LlamaServer::start_server(&server_env, &llama_directory);
    let base_url = format!("http://127.0.0.1:{}", server.port);

    for api in API_DIALECTS {
        let mut env = TestEnvironment::new();
        env.set_variable("LLAMACPP_BASE_URL", &base_url)
            .write_file("src/main.rs", "fn main() {}\n");
        run_limited_turn(&env, api, &["Read the file src/main.rs"]);
        assert_contains!(env.read_tool_outputs().join("\n"), "fn main");
        let resumed = run_limited_turn(&env, api, &["-c", "Thank you."]);
        assert_contains!(resumed.stderr, "messages restored");
        for reply in env.read_events("ModelReplied") {
            assert!(
                reply["usage"]["output_tokens"].as_u64() > Some(0),
                "{api}: {reply}"
            );
        }
    }
}
