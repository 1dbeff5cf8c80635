/* Speed baseline: examples/twins/chase.py as hand-written scalar C, with no checks. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { SIZE = 11, COINS = 8, GHOSTS = 3, MAX_STEPS = 100, FLOOR = 0, WALL, COIN, GHOST, PLAYER };
static const int MOVES[4][2] = {{-1, 0}, {0, 1}, {1, 0}, {0, -1}};

typedef struct { int row, column; } Walker;
typedef struct { uint64_t seed; uint8_t cells[SIZE][SIZE]; Walker player, ghosts[GHOSTS]; int coins, steps, running; } Game;

size_t game_bytes(void) { return sizeof(Game); }

static inline int below(Game *game, int count) {
    game->seed = game->seed * 6364136223846793005u + 1442695040888963407u;
    return (game->seed >> 32) * count >> 32;
}

static inline int can_go(const Game *game, Walker walker, int move) {
    return game->cells[walker.row + MOVES[move][0]][walker.column + MOVES[move][1]] != WALL;
}

static inline Walker moved(Walker walker, int move) {
    return (Walker){walker.row + MOVES[move][0], walker.column + MOVES[move][1]};
}

static inline int distance(Walker a, Walker b) { return abs(a.row - b.row) + abs(a.column - b.column); }

static void reset(Game *game) {
    for (int row = 0; row < SIZE; row++)
        for (int column = 0; column < SIZE; column++) {
            int inside = row > 0 && row < SIZE - 1 && column > 0 && column < SIZE - 1;
            game->cells[row][column] = inside && (row % 2 || column % 2) ? FLOOR : WALL;
        }
    game->player = (Walker){1, 1};
    for (int i = 0; i < GHOSTS; i++) game->ghosts[i] = (Walker){SIZE - 2, 1 + below(game, SIZE - 2)};
    for (int placed = 0; placed < COINS;) {
        int row = below(game, SIZE), column = below(game, SIZE);
        if (game->cells[row][column] == FLOOR && row + column != 2) game->cells[row][column] = COIN, placed++;
    }
    game->coins = game->steps = 0;
    game->running = 1;
}

static float advance(Game *game, int action, uint8_t *terminated, uint8_t *truncated) {
    if (!can_go(game, game->player, action))
        for (action = 0; !can_go(game, game->player, action);) action++;
    Walker player = game->player = moved(game->player, action);
    int found = game->cells[player.row][player.column] == COIN, caught = 0;
    game->cells[player.row][player.column] = FLOOR;
    game->coins += found;
    for (int i = 0; i < GHOSTS; i++) {
        Walker *ghost = game->ghosts + i;
        if (distance(*ghost, player) && below(game, 2)) {
            int best = 0, least = 999;
            for (int move = 0; move < 4; move++) {
                int cost = distance(moved(*ghost, move), player) + 99 * !can_go(game, *ghost, move);
                if (cost < least) best = move, least = cost;
            }
            *ghost = moved(*ghost, best);
        }
        caught |= !distance(*ghost, player);
    }
    *terminated = caught || game->coins == COINS;
    *truncated = ++game->steps >= MAX_STEPS;
    game->running = !(*terminated | *truncated);
    return found - caught;
}

void step(Game *games, const int32_t *actions, uint8_t (*pictures)[SIZE][SIZE], int8_t (*masks)[4],
          float *rewards, uint8_t *terminated, uint8_t *truncated, int count) {
    for (int i = 0; i < count; i++) {
        Game *game = games + i;
        rewards[i] = terminated[i] = truncated[i] = 0;
        if (game->running) rewards[i] = advance(game, actions[i], terminated + i, truncated + i);
        else reset(game);
        memcpy(pictures[i], game->cells, sizeof game->cells);
        pictures[i][game->player.row][game->player.column] = PLAYER;
        for (int g = 0; g < GHOSTS; g++) pictures[i][game->ghosts[g].row][game->ghosts[g].column] = GHOST;
        for (int move = 0; move < 4; move++) masks[i][move] = can_go(game, game->player, move);
    }
}
