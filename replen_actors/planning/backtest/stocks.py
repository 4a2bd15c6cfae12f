"""The simulated stock of one policy, and what it has on order."""

import numpy as np

from replen_actors.planning.policy.outlook import Moves, lines_of
from replen_actors.planning.policy.projection import Lines


class SimulatedStock:
    """As ordering assumes, a sale that finds no stock is lost, and a day's goods come in after its sales."""

    def __init__(self) -> None:
        self.on_hand = np.zeros(0, np.int64)
        self._due = np.zeros((3, 0), np.int64)
        """The SKU, day and quantity of each line on order. What a cross-dock has yet to pass on is negative."""

    def renumber(self, new_place: np.ndarray, count: int) -> None:
        """`new_place` says where each SKU is among tonight's `count`. It is -1 for one that has gone."""
        on_hand = np.zeros(count + 1, np.int64)
        on_hand[new_place] = self.on_hand
        self.on_hand, self._due[0] = on_hand[:-1], new_place[self._due[0]]
        self._due = self._due[:, self._due[0] >= 0]

    def restart(self, marks: np.ndarray, on_hand: np.ndarray) -> None:
        """The marked SKUs get this stock, and have nothing on order."""
        self.on_hand, self._due = np.where(marks, on_hand, self.on_hand), self._due[:, ~marks[self._due[0]]]

    def expect(self, quantity: np.ndarray, day: np.ndarray | int) -> None:
        skus = np.flatnonzero(quantity)
        self._due = np.hstack([self._due, [skus, np.broadcast_to(day, len(quantity))[skus], quantity[skus]]])

    def take(self, wanted: np.ndarray) -> np.ndarray:
        """Returns what was not there."""
        taken = np.minimum(self.on_hand, wanted)
        self.on_hand -= taken
        return wanted - taken

    def send(self, quantity: np.ndarray, is_cross_dock: np.ndarray, delivery_day: np.ndarray) -> None:
        """A warehouse's goods leave at once, and a cross-dock's on the day after its own delivery."""
        self.take(quantity * ~is_cross_dock)
        self.expect(-quantity * is_cross_dock, delivery_day + 1)

    def receive(self, today: int) -> None:
        if (has_come := self._due[1] <= today).any():
            sku, _, quantity = self._due.compress(has_come, axis=1)
            np.add.at(self.on_hand, sku, quantity)
            np.maximum(self.on_hand, 0, out=self.on_hand)
            self._due = self._due.compress(~has_come, axis=1)

    def lines(self, today: int) -> Lines:
        return lines_of(Moves(self._due[0], self._due[1] - today, self._due[2]), len(self.on_hand))
