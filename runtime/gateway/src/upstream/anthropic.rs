//! Reading responses of Anthropic's Messages API.

use super::{ModelTurn, TurnBuilder};
use crate::ApiError;
use crate::json::Object;

pub(super) fn read_whole(text: &str, mut turn: TurnBuilder<'_>) -> Result<ModelTurn, ApiError> {
    let message = Object::parse(text).filter(|message| message.blocks("content").is_some());
    let message = message
        .ok_or_else(|| ApiError::bad_upstream("The upstream's response is not a message."))?;
    start(message, &mut turn);
    Ok(turn.finish())
}

/// Applies one event of a stream. True at its end.
pub(super) fn read_event(event: &Object, turn: &mut TurnBuilder<'_>) -> bool {
    match &*event.kind() {
        "message_start" => start(event.object("message"), turn),
        "content_block_start" => turn.start_block(event.object("content_block")),
        "content_block_delta" => turn.grow_block(&event.object("delta")),
        "content_block_stop" => turn.stop_block(),
        "message_delta" => {
            let message = turn.message();
            let mut usage = message.object("usage");
            usage.extend(event.object("usage").normalized());
            message.extend(event.object("delta"));
            message.extend(
                event
                    .clone()
                    .without(&["type", "delta"])
                    .with("usage", &usage),
            );
        }
        "message_stop" => return true,
        _ => {}
    }
    false
}

fn start(message: Object, turn: &mut TurnBuilder<'_>) {
    let content = message.blocks("content").unwrap_or_default();
    turn.start_message(message.without(&["content"]));
    for block in content {
        turn.start_block(block);
        turn.stop_block();
    }
}
