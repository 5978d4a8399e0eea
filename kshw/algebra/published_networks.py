"""The best known small networks, from Bert Dobbelaere's SorterHunter list.

Source: https://github.com/bertdobbelaere/SorterHunter, which credits each network's author.
A comparator is two wire indices in base 36. Sizes that are not listed are derived by dropping
the top wires of a larger network, or by Batcher's merge.
"""

SORTERS = (
    "05 13 24  12 34  03 25  01 23 45  12 34",
    "03 17 25 48  07 24 38 56  02 13 45 78  14 36 57  01 24 35 68  23 45 67  12 34 56",
    "08 19 27 35 46  02 14 58 79  03 24 57 69  01 36 89  15 23 48 67  12 35 46 78  23 45 67  34 56",
    "01 25 36 47 89  06 18 24 39 57  02 13 45 68 79  01 27 35 46 89  12 34 56 78  13 24 57 68  "
    "23 45 67",
    "09 16 24 37 58  01 35 4a 69 78  13 25 47 8a  04 12 37 59 68  01 26 45 78 9a  24 36 57 89  "
    "12 34 56 78  23 45 67",
    "08 17 26 3b 4a 59  01 25 34 69 78 ab  02 16 5a 9b  03 12 46 57 8b 9a  14 35 68 7a  "
    "13 25 69 8a  23 45 67 89  46 57  34 56 78",
    "08 17 26 3b 4a 59  02 14 35 68 7a 9b  01 29 47 56 ab  13 27 49 8a  01 23 45 67 89 ab  "
    "12 35 68 9a  24 36 58 79  12 34 56 78 9a",
    "0c 1a 29 37 5b 68  16 23 4b 79 8a  04 12 36 78 9a bc  46 59 8b ac  05 38 47 6b 9a  "
    "01 25 69 78 ab  13 24 56 9a  12 34 57 68  23 45 67 89  34 56",
    "0b 17 24 35 89 ac  02 36 4c 57 8a  08 13 25 49 6b 7c  01 2a 38 46 9b  13 24 5a 68 79 bc  "
    "12 34 58 69 7a  23 47 56 8b 9a  45 67 89 ab  34 56 78 9a",
    "0d 1c 2f 3e 48 56 7b 9a  05 17 29 34 6d 8e af bc  01 23 45 68 79 ab cd ef  "
    "02 13 4a 5b 67 89 ce df  12 3c 46 57 8a 9b de  14 26 58 7a 9d be  24 36 9c bd  35 68 79 ac  "
    "34 56 78 9a bc  67 89",
    "05 14 2c 3d 67 89 af be  02 1a 36 47 5e 8b 9c df  08 13 2b 4d 59 6a 7f ce  "
    "01 24 38 56 7c 9a bd ef  13 25 48 69 7b ad ce  12 35 4b 68 79 ac de  23 45 67 89 ab cd  "
    "46 57 8a 9b  34 56 78 9a bc",
)

# For an even number of inputs these leave the two middle values on the two middle wires,
# in either order.
MEDIANS = (
    "01 23  02 13  24  12  24",
    "01 45  05 13 24  02 14 35  12 34",
    "06 12 34  02 14 35  01 25 46  13 24  34  23",
    "02 13 46 57  04 15 26 37  01 24 35 67  23 45  14 36",
    "07 12 35 48  02 15 38 47  03 14 28 57  34 56  25 46  23 45  34",
    "01 35 46 89  03 15 48 69  13 68  06 14 39 58  26 37  23 67  34 56  35 46",
    "01 23 45 67 89  02 13 46 57  12 56  05 14 27 36  25 34  28 49  8a  38 5a  45  48  58",
    "01 23 45 67 89 ab  02 13 46 57 8a 9b  04 1a 29 56 7b  26 37 48 59  15 28 39 6a  35 68  36 58",
    "01 23 45 67 89 ab  08 19 24 35 6a 7b  06 17 34 8a 9b  26 3a 48 59  13 46 78  3c 56  35 6c  "
    "57 6a  56  67",
    "01 23 45 67 89 ab cd  02 13 48 59 ac bd  12 58 bc  14 25 8b 9c  08 16 2a 3b 49 5d 7c  "
    "36 58 7a  35 47 69 8a  57 68  56 78",
    "06 1a 2e 39 4c 5d 7b  07 25 34 6b 8a 9c de  49 5d 67  47 59 6d  05 24 36 7e 9b cd  14 58 6c  "
    "16 47 89  48 56 7c 9a  68 79  46 78  67",
    "01 23 45 67 89 ab cd ef  06 24 9f bd  49 6b  19 3b 4c 6e  04 1a 26 38 5e 7c 9d bf  "
    "1c 3e 47 56 8b 9a  13 45 67 89 ab ce  35 68 79 ac  58 7a  57 8a",
    "01 23 45 67 89 ab cd ef  02 13 46 57 8a 9b ce df  06 12 35 9f ac de  "
    "08 19 2c 3d 4a 5b 6e 7f  1a 26 38 5e 7c 9d  57 8a  28 59 6a 7d  58 69 7a  68 79",
    "01 23 45 67 89 ab cd ef gh ij kl mn  02 13 46 57 8a 9b ce df gi hj km ln  "
    "04 15 26 37 8c 9d ae bf gk hl im jn  08 19 2a 3b 4c 5d 6e 7f  3j 5l 6m 7n 8g 9h ai ck  "
    "1c 29 35 4a bl dm ej ik  9a bd  7d ac be  5b ag ci  3c 9g bk ei  5g 6c 7e bh  7g bo ch  "
    "7b go  6b cg  bc  cg",
)
