//! Writes sessions in the format of hansard.

use super::{TestEnvironment, Value, json};

/// Writes a hansard session of one segment. A key of an event overrides the default envelope.
pub fn write_hansard_session(env: &TestEnvironment, directory: &str, events: &[Value]) {
    let mut content = String::new();
    for (event, seq) in events.iter().zip(1..) {
        let mut line = json!({
            "v": 3,
            "sid": directory.rsplit('/').next(),
            "w": "w",
            "seq": seq,
            "id": format!("e{seq}"),
            "ts": format!("2020-01-01T00:00:{seq:02}.000000Z"),
            "mono": 0,
        });
        line.as_object_mut()
            .unwrap()
            .extend(event.as_object().unwrap().clone());
        content += &format!("{line}\n");
    }
    env.write_file(format!("{directory}/w.jsonl"), content);
}

pub fn create_message(user_id: &str, text: &str) -> Value {
    json!({"type": "message", "user_id": user_id, "text": text, "client_ts": null, "redacted": []})
}
