using System.Runtime.InteropServices;
using Spectre.Console;
using TcpKv.Cli;

if (ServeCommand.IsAskedFor(args))
    return await ServeCommand.RunAsync(args);

using var interrupted = new CancellationTokenSource();
using var onCtrlC = PosixSignalRegistration.Create(PosixSignal.SIGINT, Interrupt);
using var onTerminate = PosixSignalRegistration.Create(PosixSignal.SIGTERM, Interrupt);
return await Tool.RunAsync(args, AnsiConsole.Console, Console.Error, interrupted.Token);

// The first signal lets the command finish its report; a second one ends the process.
void Interrupt(PosixSignalContext signal)
{
    signal.Cancel = !interrupted.IsCancellationRequested;
    interrupted.Cancel();
}
