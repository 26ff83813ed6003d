//! A client gets replies, answers and pushes in the order of the transactions that caused them.

use crate::Rig;

#[test]
fn an_answer_does_not_overtake_earlier_pushes_nor_later_ones_the_answer() {
    for is_synced_at_once in [true, false] {
        let rig = Rig::new();
        let [mut waiter, mut writer] = rig.connect();
        waiter.send("HELLO 3 ; CLIENT TRACKING ON ; GET k ; SUBSCRIBE c").receive();
        waiter.send("TAKE q");
        for command in ["SET k v", "PUBLISH c before", "SET q job", "PUBLISH c after"] {
            writer.send(command);
            if is_synced_at_once {
                rig.sync();
            }
        }
        let early = waiter.receive().replace("(held)", "");
        rig.sync();
        assert_eq!(early + &waiter.receive(), "invalidate k message c before job message c after");
    }
}

#[test]
fn a_reply_does_not_overtake_the_pushes_of_a_transaction_that_it_saw() {
    for (request, reply) in [("GET j", "new"), ("SCRIPT GET j", "new"), ("MULTI ; GET j ; EXEC", "+OK +QUEUED new")] {
        let rig = Rig::new();
        let [mut reader, mut writer] = rig.connect();
        reader.send("HELLO 3 ; CLIENT TRACKING ON ; GET k ; SUBSCRIBE c").receive();
        writer.send("SCRIPT SET k new , SET j new , PUBLISH c m");
        reader.send(request);
        rig.sync();
        assert_eq!(reader.receive(), format!("invalidate k message c m {reply}"));
    }
}

#[test]
fn pushes_get_through_while_replies_are_off() {
    let rig = Rig::new();
    let [mut reader, mut writer] = rig.connect();
    reader.send("HELLO 3 ; SUBSCRIBE c ; CLIENT REPLY OFF").receive();
    writer.send("PUBLISH c first");
    reader.send("GET k ; TAKE q");
    writer.send("SET q job ; PUBLISH c second");
    rig.sync();
    assert_eq!(reader.receive(), "message c first message c second");
    assert_eq!(reader.send("CLIENT REPLY ON").receive(), "+OK");
}
