using System.Runtime.InteropServices;
using System.Text;
using Spectre.Console;
using TcpKv.Cli;

if (ServeCommand.IsAskedFor(args))
    return await ServeCommand.RunAsync(args);

// Otherwise a file or pipe gets the console's old code page, which lacks µ, × and –.
if (OperatingSystem.IsWindows())
    Console.OutputEncoding = Encoding.UTF8;

using var interrupted = new CancellationTokenSource();
using var onCtrlC = PosixSignalRegistration.Create(PosixSignal.SIGINT, Interrupt);
using var onTerminate = PosixSignalRegistration.Create(PosixSignal.SIGTERM, Interrupt);
using var onQuit = PosixSignalRegistration.Create(PosixSignal.SIGQUIT, Interrupt);
using var onHangUp = PosixSignalRegistration.Create(PosixSignal.SIGHUP, Interrupt);
return await Tool.RunAsync(args, AnsiConsole.Console, Console.Error, interrupted.Token);

// The first signal lets the command finish its report; a second one ends the process. A terminal that closes may
// send SIGHUP twice, which must not end the process.
void Interrupt(PosixSignalContext signal)
{
    signal.Cancel = !interrupted.IsCancellationRequested || signal.Signal == PosixSignal.SIGHUP;
    interrupted.Cancel();
}
