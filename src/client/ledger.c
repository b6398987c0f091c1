#include "client/ledger.h"

#include <stdlib.h>
#include <string.h>

#include "client/account.h"
#include "client/evictions.h"
#include "client/link.h"
#include "client/state.h"
#include "client/track.h"
#include "os/clock.h"
#include "os/thread.h"
#include "wire/environment.h"

/* Granted but unused memory that a lane may keep while nobody is short of it. */
#define SLACK (16 * GT_MIB)

/* How long a driver's refusal of granted memory is doubted. Its last owner may still be leaving. */
#define PATIENCE_IF_ASKED (50 * GT_MILLISECOND)
#define PATIENCE_IF_WAITED (2 * GT_SECOND)
/* The neighbours that it was waiting for may well still be there. */
#define PATIENCE_IF_UNANSWERED (30 * GT_SECOND)
/* Without gputurn the program would never have lost this memory. */
#define PATIENCE_ON_RETURN (300 * GT_SECOND)
#define LONGEST_RETRY_PAUSE (100 * GT_MILLISECOND)
/* Ever smaller tries this soon after a wait in vain are one search, which waits only once. */
#define PROBING GT_SECOND

enum on_full {
    ON_FULL_WAIT,
    ON_FULL_RETRY,
    ON_FULL_FAIL,
};

struct question {
    struct gt_list link;
    struct gt_lane *lane;
    struct gt_ask ask;
    enum gt_verdict verdict;
    bool queued;     /* the daemon has said to wait */
    bool unanswered; /* it went away or stalled first */
};

static struct {
    enum on_full on_full;
    gt_nanos longest_wait;
    struct gt_list questions;
    gt_bytes waited_in_vain;
    gt_nanos probing_until;
    uint64_t next_ticket;
    unsigned generation; /* a forked child owes nothing for what its parent allocated */
    pthread_cond_t answered;
} ledger;

void gt_account_forget(void)
{
    gt_list_init(&ledger.questions);
    gt_cond_init(&ledger.answered);
    ledger.generation++;
}

void gt_account_configure(void)
{
    const char *on_full = getenv(GT_ENV_ON_FULL);
    const char *wait = getenv(GT_ENV_WAIT);
    ledger.on_full = !on_full                        ? ON_FULL_WAIT
                     : strcmp(on_full, "retry") == 0 ? ON_FULL_RETRY
                     : strcmp(on_full, "fail") == 0  ? ON_FULL_FAIL
                                                     : ON_FULL_WAIT;
    ledger.longest_wait = wait ? strtoll(wait, NULL, 10) * GT_MICROSECOND : GT_NEVER;
    gt_account_forget();
}

static void publish(const struct gt_lane *lane)
{
    const struct gt_account *account = &lane->account;
    struct gt_page_lane *shared = lane->shared;
    atomic_store(&shared->memory, account->used);
    atomic_store(&shared->memory_pinned, account->pinned);
    if (account->used + account->away > atomic_load(&shared->memory_peak)) {
        atomic_store(&shared->memory_peak, account->used + account->away);
    }
}

static void settle_keeping(struct gt_lane *lane, gt_bytes slack)
{
    struct gt_account *account = &lane->account;
    gt_bytes target = GT_MAX(account->granted, account->used);
    if (target > account->used + 2 * slack) {
        target = account->used + slack;
    }
    publish(lane);
    if (target != account->granted || account->away != account->reported_away) {
        const struct gt_holding holding = {.lane = lane->index,
                                           .change = (int64_t)(target - account->granted),
                                           .away = account->away};
        account->granted = target;
        account->reported_away = account->away;
        gt_link_send(GT_FRAME_HOLDING, &holding, sizeof holding);
    }
}

static void settle(struct gt_lane *lane)
{
    settle_keeping(lane, atomic_load(&lane->shared->gate) & GT_GATE_NO_SLACK ? 0 : SLACK);
}

void gt_account_settle_all(void)
{
    for (uint32_t i = 0; i < gt_client.lane_count; i++) {
        settle(gt_client.lanes[i]);
    }
}

static void take(const struct question *question)
{
    struct gt_account *account = &question->lane->account;
    GT_LIST_EACH (struct gt_allocation, allocation, &account->evicted, link) {
        gt_list_remove(&allocation->link);
        allocation->away = false;
        allocation->unanswered = question->unanswered;
        account->pinned += allocation->pinned ? allocation->bytes : 0;
    }
    account->used += account->away + question->ask.bytes;
    account->away = 0;
}

void gt_account_answered(const struct gt_answer *answer)
{
    if (answer->lane >= gt_client.lane_count) {
        return;
    }
    struct gt_lane *lane = gt_client.lanes[answer->lane];
    if (answer->verdict == GT_VERDICT_GRANTED) {
        lane->account.granted += answer->granted;
        lane->account.reported_away = 0;
    }
    GT_LIST_EACH (struct question, question, &ledger.questions, link) {
        if (question->ask.ticket != answer->ticket) {
            continue;
        }
        question->verdict = (enum gt_verdict)answer->verdict;
        question->queued = question->queued || question->verdict == GT_VERDICT_WAIT;
        if (question->verdict == GT_VERDICT_GRANTED) {
            take(question);
        }
        if (question->verdict != GT_VERDICT_WAIT) {
            gt_list_remove(&question->link);
            pthread_cond_broadcast(&ledger.answered);
        }
    }
    settle(lane);
}

void gt_account_rejoined(void)
{
    GT_LIST_EACH (struct question, question, &ledger.questions, link) {
        gt_link_send(GT_FRAME_ASK, &question->ask, sizeof question->ask);
    }
}

/* With no daemon to answer, the driver decides, as it would without gputurn. */
static void give_up(struct question *question, bool fail_open)
{
    gt_list_remove(&question->link);
    gt_link_send(GT_FRAME_WITHDRAW, &question->ask, sizeof question->ask);
    question->verdict = fail_open ? GT_VERDICT_GRANTED : GT_VERDICT_FULL;
    if (fail_open) {
        question->unanswered = true;
        take(question);
        settle(question->lane);
    }
}

static void ask(struct question *question, gt_nanos longest_wait)
{
    gt_nanos now = gt_now();
    if (!gt_link_expected(now)) {
        question->unanswered = true;
        take(question);
        settle(question->lane);
        return;
    }
    settle_keeping(question->lane, 0);
    question->verdict = GT_VERDICT_WAIT;
    question->ask.lane = question->lane->index;
    question->ask.ticket = ++ledger.next_ticket;
    gt_list_append(&ledger.questions, &question->link);
    gt_link_send(GT_FRAME_ASK, &question->ask, sizeof question->ask);

    const gt_nanos began = now;
    gt_nanos ping_at = now + GT_LINK_RENEWAL;
    while (question->verdict == GT_VERDICT_WAIT) {
        if (!gt_link_expected(now)) {
            give_up(question, true);
        } else if (question->queued && now - began >= longest_wait) {
            give_up(question, false);
        } else if (now >= ping_at) {
            gt_evictions_abandon_if_stuck(question->lane, now);
            gt_link_send(GT_FRAME_PING, NULL, 0);
            ping_at = now + GT_LINK_RENEWAL;
        } else {
            gt_cond_wait_until(&ledger.answered, &gt_client.lock, ping_at);
            now = gt_now();
        }
    }
}

/* A clock that stands still while the program is kept waiting for the account of a shortage. */
static gt_nanos program_time(void)
{
    return gt_now() - gt_track_time_in_accounts();
}

static void charge(struct question *question)
{
    struct gt_lane *lane = question->lane;
    struct gt_account *account = &lane->account;
    const gt_bytes bytes = question->ask.bytes;
    const gt_bytes own = account->used + account->away;
    if (lane->cap > 0 && (bytes > lane->cap || own > lane->cap - bytes)) {
        question->verdict = GT_VERDICT_OVER_CAP;
    } else if (account->away == 0 && bytes <= account->granted - account->used) {
        account->used += bytes;
        publish(lane);
    } else {
        const bool is_retry = ledger.on_full == ON_FULL_RETRY && account->refused_size == bytes;
        const bool is_probe =
            bytes < ledger.waited_in_vain && program_time() < ledger.probing_until;
        question->ask.may_wait =
            ledger.longest_wait > 0 && !is_probe && (ledger.on_full == ON_FULL_WAIT || is_retry);
        gt_client_label(&question->ask.asker, "allocation", true);
        ask(question, ledger.longest_wait);
        if (question->verdict != GT_VERDICT_GRANTED && (question->queued || is_probe)) {
            ledger.waited_in_vain = bytes;
            ledger.probing_until = program_time() + PROBING;
        }
        if (question->verdict == GT_VERDICT_FULL || is_retry) {
            account->refused_size = is_retry ? 0 : bytes;
        }
    }
}

static gt_nanos patience_after(const struct question *question)
{
    if (question->unanswered) {
        return question->ask.may_wait ? GT_MIN(PATIENCE_IF_UNANSWERED, ledger.longest_wait) : 0;
    }
    return question->queued ? PATIENCE_IF_WAITED : PATIENCE_IF_ASKED;
}

enum gt_verdict gt_ledger_charge(struct gt_lane *lane, struct gt_allocation *allocation,
                                 gt_bytes bytes)
{
    struct question question = {.lane = lane, .ask.bytes = bytes};
    gt_client_resume();
    charge(&question);
    if (question.verdict == GT_VERDICT_GRANTED) {
        *allocation = (struct gt_allocation){
            .lane = lane,
            .bytes = bytes,
            .generation = ledger.generation,
            .patience = patience_after(&question),
            .unanswered = question.unanswered,
        };
    }
    return question.verdict;
}

static enum gt_verdict reclaim(struct gt_lane *lane, gt_nanos longest_wait)
{
    struct question question = {.lane = lane, .ask.may_wait = true};
    if (lane->account.away > 0) {
        gt_client_label(&question.ask.asker, "return of evicted memory", true);
        ask(&question, longest_wait);
    }
    return question.verdict;
}

enum gt_verdict gt_ledger_reclaim(struct gt_lane *lane)
{
    const enum gt_verdict verdict = reclaim(lane, GT_NEVER);
    gt_ledger_explain(lane, lane->account.away, verdict);
    return verdict;
}

static struct gt_account *account_of(const struct gt_allocation *allocation)
{
    return allocation->lane && allocation->generation == ledger.generation
               ? &allocation->lane->account
               : NULL;
}

enum gt_standing gt_ledger_standing(const struct gt_allocation *allocation)
{
    if (!account_of(allocation)) {
        return GT_STANDING_NONE;
    }
    return allocation->away ? GT_STANDING_AWAY : GT_STANDING_CHARGED;
}

static void strike(struct gt_account *account, struct gt_allocation *allocation)
{
    if (allocation->away) {
        account->away -= allocation->bytes;
        gt_list_remove(&allocation->link);
    } else {
        account->used -= allocation->bytes;
        account->pinned -= allocation->pinned ? allocation->bytes : 0;
    }
}

void gt_ledger_count(struct gt_lane *lane, struct gt_allocation *allocation, gt_bytes bytes)
{
    if (account_of(allocation)) {
        strike(&lane->account, allocation);
    }
    *allocation = (struct gt_allocation){.lane = lane,
                                         .bytes = bytes,
                                         .generation = ledger.generation,
                                         .patience = allocation->patience,
                                         .unanswered = allocation->unanswered};
    lane->account.used += bytes;
    settle(lane);
}

void gt_ledger_release(struct gt_allocation *allocation)
{
    struct gt_account *account = account_of(allocation);
    if (account) {
        strike(account, allocation);
        settle(allocation->lane);
    }
    *allocation = (struct gt_allocation){0};
}

void gt_ledger_pin(struct gt_allocation *allocation, bool pinned)
{
    struct gt_account *account = account_of(allocation);
    if (account && !allocation->away && allocation->pinned != pinned) {
        account->pinned += pinned ? allocation->bytes : -allocation->bytes;
        publish(allocation->lane);
    }
    allocation->pinned = pinned;
}

static void send_away(struct gt_allocation *allocation)
{
    struct gt_account *account = account_of(allocation);
    if (account && !allocation->away && allocation->bytes > 0) {
        strike(account, allocation);
        allocation->away = true;
        gt_list_append(&account->evicted, &allocation->link);
        account->away += allocation->bytes;
        settle_keeping(allocation->lane, 0);
    }
}

void gt_ledger_moved_out(struct gt_allocation *allocation)
{
    allocation->patience = PATIENCE_ON_RETURN;
    gt_evictions_progress();
    send_away(allocation);
}

/* The refusal may be the doing of a neighbour that took memory while no daemon answered. */
static void extend_if_in_doubt(struct gt_allocation *allocation, struct gt_retry *retry,
                               gt_nanos now)
{
    const bool trusted = gt_link_trusted(now);
    if (trusted && !retry->heard) {
        /* It may be stopped. And it counts a frame a moment before it shows its doubts. */
        retry->heard = atomic_load(&gt_client.page->handled) != retry->handled;
        retry->deadline = GT_MAX(retry->deadline, now + PATIENCE_IF_ASKED);
    } else if (now >= retry->deadline &&
               (!trusted ||
                gt_wall_time() < atomic_load(&allocation->lane->shared->unsure_until))) {
        allocation->unanswered = true;
        retry->deadline = trusted ? now + PATIENCE_IF_WAITED : retry->limit;
    }
}

bool gt_ledger_retry(struct gt_allocation *allocation, struct gt_retry *retry)
{
    const gt_nanos now = gt_now();
    const bool may_doubt = allocation->patience > 0 && !allocation->unanswered &&
                           ledger.on_full == ON_FULL_WAIT && account_of(allocation);
    if (retry->pause == 0) {
        *retry = (struct gt_retry){.deadline = now + allocation->patience, .pause = GT_MILLISECOND};
        if (may_doubt) {
            retry->limit = now + GT_MIN(PATIENCE_IF_UNANSWERED, ledger.longest_wait);
            retry->handled = atomic_load(&gt_client.page->handled);
            gt_link_send(GT_FRAME_PING, NULL, 0);
        }
    }
    if (may_doubt && now < retry->limit) {
        extend_if_in_doubt(allocation, retry, now);
    }
    if (now >= retry->deadline || !account_of(allocation)) {
        allocation->patience =
            0; /* waiting did not help, so the next refusal is passed on at once */
        return false;
    }
    if (allocation->unanswered && gt_link_trusted(now)) {
        /* A daemon is back, and can find the room that was only assumed. */
        const bool returning = allocation->patience == PATIENCE_ON_RETURN;
        allocation->unanswered = false;
        send_away(allocation);
        const enum gt_verdict verdict =
            reclaim(allocation->lane, returning ? GT_NEVER : ledger.longest_wait);
        retry->deadline = GT_MAX(retry->deadline, gt_now() + PATIENCE_IF_WAITED);
        return verdict == GT_VERDICT_GRANTED;
    }
    gt_cond_wait_until(&ledger.answered, &gt_client.lock, now + retry->pause);
    retry->pause = GT_MIN(2 * retry->pause, LONGEST_RETRY_PAUSE);
    return true;
}
