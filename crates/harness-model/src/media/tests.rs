use std::assert_matches;

use harness_core::{Api, Reply};
use harness_media::fixtures::{create_pdf, create_png};
use harness_media::{Pdf, prepare_image};

use super::*;

const LIMITS: MediaLimits = MediaLimits {
    accepts_images: true,
    accepts_pdfs: true,
    bounds: ImageBounds {
        max_side_pixels: 10,
        max_encoded_bytes: 1000,
    },
    max_total: MediaSize {
        attachment_count: 8,
        page_count: 4,
        byte_count: 100_000,
    },
};

fn create_image(side_pixels: u32) -> Attachment {
    let bytes = create_png(side_pixels, side_pixels);
    prepare_image(&bytes, ImageBounds::STORED).unwrap().image
}

fn create_document(page_count: usize) -> Attachment {
    let bytes = create_pdf(&vec!["text"; page_count]);
    let pdf = Pdf::from_bytes(&bytes).unwrap();
    Attachment {
        media_type: Attachment::PDF_MEDIA_TYPE.into(),
        data: pdf.encode_pages(1..u32::MAX, usize::MAX).unwrap(),
    }
}

fn create_message(images: Vec<Attachment>) -> Message {
    let text = "see".into();
    Message::User { text, images }
}

fn create_reply() -> Message {
    Message::Assistant(Reply::new("model", Api::Chat))
}

fn adapt_messages(messages: &[Message], limits: &MediaLimits) -> Vec<Message> {
    let adapted = MediaAdapter::default().adapt_messages(messages, limits);
    adapted.into_owned()
}

fn count_attachments(messages: &[Message]) -> Vec<usize> {
    let mut counts = Vec::new();
    for message in messages {
        if let Message::User { images, .. } = message {
            counts.push(images.len());
        }
    }
    counts
}

#[test]
fn acceptable_messages_are_not_copied() {
    let messages = [create_message(vec![create_image(10), create_document(1)])];
    let adapted = MediaAdapter::default().adapt_messages(&messages, &LIMITS);
    assert_matches!(adapted, Cow::Borrowed(_));
}

#[test]
fn only_the_oversized_image_is_scaled() {
    let messages = [create_message(vec![create_image(40), create_image(3)])];
    let adapted = adapt_messages(&messages, &LIMITS);
    let scaled = prepare_image(&create_png(40, 40), LIMITS.bounds).unwrap();
    assert_eq!(
        adapted,
        [create_message(vec![scaled.image, create_image(3)])]
    );
}

#[test]
fn cached_result_is_reused_and_dropped_when_unused() {
    let messages = [create_message(vec![create_image(40)])];
    let mut adapter = MediaAdapter::default();
    adapter.adapt_messages(&messages, &LIMITS);
    for adaptation in adapter.cache.values_mut() {
        *adaptation = Err("cached".into());
    }
    assert_eq!(
        *adapter.adapt_messages(&messages, &LIMITS),
        [Message::from_user_text(
            "see\n[An attachment was omitted: cached]"
        )]
    );
    adapter.adapt_messages(&[], &LIMITS);
    assert!(adapter.cache.is_empty());
}

#[test]
fn unsupported_attachments_become_notes() {
    let limits = MediaLimits {
        accepts_images: false,
        accepts_pdfs: false,
        ..LIMITS
    };
    let messages = [create_message(vec![create_image(1), create_document(1)])];
    let expected = "see\n[An attachment was omitted: the model does not accept images]\n\
        [An attachment was omitted: the model does not accept PDFs]";
    assert_eq!(
        adapt_messages(&messages, &limits),
        [Message::from_user_text(expected)]
    );
}

#[test]
fn corrupt_stored_image_is_omitted_alone() {
    let corrupt_image = Attachment {
        data: "AA==".into(),
        ..create_image(1)
    };
    let messages = [corrupt_image, create_image(1)].map(|image| create_message(vec![image]));
    assert_eq!(
        count_attachments(&adapt_messages(&messages, &LIMITS)),
        [0, 1]
    );
}

#[test]
fn page_limit_omits_the_older_pdf() {
    let message = create_message(vec![create_document(3)]);
    let messages = [message.clone(), create_reply(), message];
    assert_eq!(
        count_attachments(&adapt_messages(&messages, &LIMITS)),
        [0, 1]
    );
}

#[test]
fn unseen_images_use_the_whole_limit() {
    let messages = [create_message(vec![create_image(1); 9])];
    assert_eq!(count_attachments(&adapt_messages(&messages, &LIMITS)), [8]);
}

#[test]
fn request_extends_the_previous_one_except_at_each_eviction() {
    let mut messages = Vec::new();
    let mut previous_request = Vec::new();
    let mut eviction_steps = Vec::new();
    for step in 1..=20 {
        messages.extend([create_reply(), create_message(vec![create_image(1)])]);
        let request = adapt_messages(&messages, &LIMITS);
        assert!(count_attachments(&request).iter().sum::<usize>() <= 8);
        assert_eq!(request.last(), messages.last());
        if !request.starts_with(&previous_request) {
            eviction_steps.push(step);
        }
        previous_request = request;
    }
    assert_eq!(eviction_steps, [9, 14, 19]);
}
