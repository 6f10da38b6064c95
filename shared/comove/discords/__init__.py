"""Discords: the stretches of a series that are least like any other stretch of it."""

from comove.discords.alert import KINDS, DiscordAlert
from comove.discords.find import Discords, find_discords
from comove.discords.monitor import Discord, DiscordMonitor
from comove.discords.watch import DiscordWatch

__all__ = ["KINDS", "Discord", "DiscordAlert", "DiscordMonitor", "DiscordWatch", "Discords", "find_discords"]
