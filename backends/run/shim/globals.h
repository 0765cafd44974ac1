/* For a compiler that keeps its options in global variables. Call these in this order. */
void remember_globals(void);    /* before its main */
void note_parsed_options(void); /* when it has read its command line and done nothing else */
void forget_options(void);      /* when its tables are built */
