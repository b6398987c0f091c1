/* Who waits for whom, and so lends them a level. Call with the client's lock held. */
#pragma once

#include "client/batch.h"

/* Works out every stream's `place.lent`, through chains of any length. */
void gt_loans_spread(void);

/* The level that a batch has with what it is lent, if it is its stream's first or needs no order.
 */
gt_level gt_batch_level(const struct gt_batch *batch);

/* From a command whose call blocks, to its own stream. NULL if there is no memory. */
struct gt_loan *gt_call_lend(struct gt_stream *to, struct gt_rank rank);

/* As gt_loan_end. */
void gt_loan_end_locked(struct gt_loan *loan);

/* Ends the loans of a batch that waits no longer, or of a stream that is going. */
void gt_loans_drop(struct gt_loan **list);

/*
 * A straggler's command may reach an ordered queue behind the barriers of later batches. So it
 * lends to the whole stream during its call, and to all that is queued by the end of it.
 */
void gt_straggling_begins(struct gt_batch *batch);
void gt_straggling_ends(struct gt_batch *batch, enum gt_outcome outcome);

/* For a command of that rank that lies behind the stream's batches, and in none of them. */
void gt_stream_raise(struct gt_stream *stream, struct gt_rank rank);

void gt_loans_forget(void);
