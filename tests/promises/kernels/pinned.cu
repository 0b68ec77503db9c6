extern "C" void run() {}
