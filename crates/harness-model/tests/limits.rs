//! The limits on the duration and the size of an exchange, and the reuse of its connection.

#![cfg(test)]

use std::assert_matches;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::time::Duration;

use harness_core::{Api, CancellationToken, Message, Reply};
use harness_model::{Client, Error, ModelSelection, Providers, Request, StreamError};

/// Returns a client of a server that accepts one connection, and passes it to `serve`.
fn connect_client(max_retries: u32, serve: impl FnOnce(TcpStream) + Send + 'static) -> Client {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let selection = ModelSelection {
        model: Some("m".into()),
        api: Some(Api::Messages),
        base_url: Some(format!("http://{}", listener.local_addr().unwrap())),
        max_retries: Some(max_retries),
        ..ModelSelection::default()
    };
    std::thread::spawn(move || {
        let (socket, _) = listener.accept().unwrap();
        drop(listener);
        serve(socket);
    });
    let endpoint = selection.resolve_endpoint(&Providers::default(), |_| None);
    Client::new(endpoint.unwrap())
}

fn send_prompt(
    client: &mut Client,
    prompt: &str,
    cancellation: &CancellationToken,
) -> Result<Reply, Error> {
    let request = Request {
        system_prompt: "s",
        tools: &[],
        messages: &[Message::from_user_text(prompt)],
        cache_key: "k",
    };
    client.request_reply(request, cancellation, &mut |_| {})
}

/// Also asserts that a short request arrives in one piece.
fn read_request(socket: &mut TcpStream) {
    let mut buffer = [0; 4096];
    let byte_count = socket.read(&mut buffer).unwrap();
    assert!(buffer[..byte_count].ends_with(b"]}"));
}

/// Requests a reply from a server that sends `chunk` until the client disconnects. A retry would end
/// with a different error.
fn request_endless_reply(chunk: Vec<u8>, max_retries: u32, stall_timeout: Duration) -> Error {
    let client = connect_client(max_retries, move |mut socket| {
        read_request(&mut socket);
        socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        while socket.write_all(&chunk).is_ok() {}
    });
    let mut client = client.with_stall_timeout(stall_timeout);
    send_prompt(&mut client, "prompt", &CancellationToken::default()).unwrap_err()
}

#[test]
fn silent_stream_times_out() {
    let client = connect_client(0, |mut socket| {
        read_request(&mut socket);
        socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        drop(socket.read(&mut [0]));
    });
    let mut client = client.with_stall_timeout(Duration::from_millis(50));
    let result = send_prompt(&mut client, "prompt", &CancellationToken::default());
    assert_matches!(result, Err(Error::Stream(StreamError::Stalled { .. })));
}

#[test]
fn cancellation_ends_a_request_that_the_server_does_not_read() {
    let cancellation = CancellationToken::default();
    let server_token = cancellation.clone();
    let (_end_sender, end_receiver) = mpsc::channel::<()>();
    let mut client = connect_client(0, move |socket| {
        socket.peek(&mut [0]).unwrap();
        // The client fills the socket's buffers, and blocks.
        std::thread::sleep(Duration::from_millis(100));
        server_token.request_cancellation();
        _ = end_receiver.recv();
    });
    let result = send_prompt(&mut client, &"a".repeat(8 << 20), &cancellation);
    assert_matches!(result, Err(Error::Cancelled));
}

#[test]
fn connection_is_reused_if_the_end_of_the_body_follows_the_reply() {
    let (reply_sender, reply_receiver) = mpsc::channel();
    let mut client = connect_client(0, move |mut socket| {
        let event = "data: {\"type\": \"message_delta\", \"delta\": {\"stop_reason\": \"end_turn\"}}\n\n\
            data: {\"type\": \"message_stop\"}\n\n";
        let head = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
        for _ in 0..2 {
            read_request(&mut socket);
            write!(socket, "{head}{:x}\r\n{event}\r\n", event.len()).unwrap();
            reply_receiver.recv().unwrap();
            socket.write_all(b"0\r\n\r\n").unwrap();
        }
    });
    let cancellation = CancellationToken::default();
    send_prompt(&mut client, "first", &cancellation).unwrap();
    reply_sender.send(()).unwrap();
    // A new connection is refused, until another thread has returned the first one to the pool.
    let is_reused = (0..1000).any(|_| {
        std::thread::sleep(Duration::from_millis(5));
        send_prompt(&mut client, "second", &cancellation).is_ok()
    });
    assert!(is_reused);
    reply_sender.send(()).unwrap();
}

#[test]
fn stream_of_keep_alive_messages_times_out() {
    for chunk in [": keep-alive\n\n", "data: {\"type\": \"ping\"}\n\n"] {
        let error = request_endless_reply(chunk.into(), 0, Duration::from_millis(50));
        assert_matches!(error, Error::Stream(StreamError::Stalled { .. }));
    }
}

#[test]
fn oversized_reply_fails_once_and_names_the_limit() {
    let chunk = format!("data: {{\"type\": \"ping\"}}\n\n:{}\n", "a".repeat(1 << 20));
    let error = request_endless_reply(chunk.into(), 1, Duration::MAX);
    assert_eq!(error.to_string(), "the reply exceeds the limit of 256 MiB");
}
