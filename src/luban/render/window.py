"""Shows frames in a window, and reads its keyboard and mouse."""

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from luban.errors import LubanError

# For envs that draw with pygame themselves. Some draw nothing under the "dummy" video driver, but SDL has no
# other for Windows.
NO_DEVICES = {"SDL_VIDEODRIVER": "dummy" if os.name == "nt" else "offscreen", "SDL_AUDIODRIVER": "dummy"}
BUTTONS = {1: "left click", 2: "middle click", 3: "right click"}


@dataclass
class Keys:
    """What a person is doing. Keys are named as "a", "1", "up", "space", "left click" or "right click"."""

    held: set[str] = field(default_factory=set)
    pressed: set[str] = field(default_factory=set)  # went down since the last step
    mouse: tuple[float, float] = (0.0, 0.0)  # in world coordinates

    def __contains__(self, key: str) -> bool:
        return key in self.held or key in self.pressed

    @property
    def arrows(self) -> tuple[int, int]:
        """The direction that the arrow keys or W, A, S and D point in, with y upward."""
        right, left, up, down = (
            a in self or b in self for a, b in (("right", "d"), ("left", "a"), ("up", "w"), ("down", "s"))
        )
        return right - left, up - down


class Window:
    def __init__(self, title: str, size: tuple[int, int]) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        import pygame

        self._pygame: Any = pygame
        try:
            pygame.display.init()
            if pygame.display.get_driver() in ("dummy", "offscreen") and "SDL_VIDEODRIVER" not in os.environ:
                raise pygame.error("no display was found")
            self._window = pygame.Window(title, size)
        except pygame.error as error:
            raise LubanError(
                f"cannot open a window: {error}. Use render_mode='rgb_array', or --gif FILE"
            ) from None
        self._clock = pygame.time.Clock()
        self.keys = Keys()
        self.pointer = (0, 0)  # in pixels
        self.is_open = True

    def show(self, frame: np.ndarray, fps: float) -> None:
        """Show a frame, no sooner than 1/fps after the last. Does nothing once the window is closed."""
        if self.is_open:
            picture = self._pygame.image.frombuffer(frame.tobytes(), frame.shape[1::-1], "RGB")
            self._window.get_surface().blit(picture, (0, 0))
            self._window.flip()
            self._clock.tick(fps)
            self._read_events()

    def _read_events(self) -> None:
        pygame = self._pygame
        for event in pygame.event.get():
            self.pointer = getattr(event, "pos", self.pointer)
            key = (
                pygame.key.name(event.key)
                if hasattr(event, "key")
                else BUTTONS.get(getattr(event, "button", 0), "")
            )
            if event.type == pygame.WINDOWCLOSE or key == "escape":
                self.close()
            elif event.type in (pygame.KEYDOWN, pygame.MOUSEBUTTONDOWN):
                self.keys.held.add(key)
                self.keys.pressed.add(key)
            elif event.type in (pygame.KEYUP, pygame.MOUSEBUTTONUP):
                self.keys.held.discard(key)

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._window.destroy()
