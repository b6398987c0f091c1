/* Who waits for whom, and so lends them a level. Call with the client's lock held. */
#pragma once

#include "client/batch.h"

/* Works out every stream's `place.lent`, through chains of any length. */
void gt_loans_spread(void);

/* The level that a batch has with what it is lent, if it is its stream's first or needs no order.
 */
gt_level gt_batch_level(const struct gt_batch *batch);

/* Ends the loans of a batch that waits no longer. */
void gt_loans_drop(struct gt_batch *batch);

void gt_loans_forget(void);
