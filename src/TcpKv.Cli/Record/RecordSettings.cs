using System.ComponentModel;
using System.Text;
using Spectre.Console;
using Spectre.Console.Cli;
using TcpKv.Cli.Load.Scripts;

namespace TcpKv.Cli.Record;

internal sealed class RecordSettings : CommandSettings
{
    [CommandOption("--Port <PORT>", isRequired: true)]
    [Description("The port on 127.0.0.1 for the client to connect to. 0 picks a free one.")]
    public int Port { get; init; }

    [CommandOption("--To <HOST:PORT>", isRequired: true)]
    [Description("The real server, in plain text.")]
    public required string To { get; init; }

    [CommandOption("--Output <FILE>", isRequired: true)]
    [Description("Where to write the script.")]
    public required string Output { get; init; }

    [CommandOption("--Unique <TEXT>")]
    [Description("Text that must differ between connections, such as the client's id. Its last 8 bytes become {connection}.")]
    public string? Unique { get; init; }

    [CommandOption("--KeepGoing")]
    [Description("Record until Ctrl+C, and not only until the client has left.")]
    public bool KeepGoing { get; init; }

    [CommandOption("--NoReplay")]
    [Description("Don't check the script by sending its connect steps to the server once more.")]
    public bool NoReplay { get; init; }

    public override ValidationResult Validate() => Flag.ToResult(
        (Flag.Port with { Least = 0 }).Check(Port)
        ?? (Output == "" ? "--Output needs the name of a file." : null)
        ?? (Unique is not null && Encoding.UTF8.GetByteCount(Unique) < Pattern.NumberBytes
            ? $"--Unique needs at least {Pattern.NumberBytes} bytes, so that the number can replace them and lengths still hold."
            : null));
}
