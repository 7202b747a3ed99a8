using System.Runtime.InteropServices;

namespace TcpKv.Cli.Compare;

/// <summary>What a user's program is, as its first copy showed when it ran with its own settings.</summary>
/// <param name="Report">What its engine said at the start.</param>
/// <param name="IsUntouched">Whether it has no TcpKv of its own, and got the transport from the startup hook.</param>
internal sealed record AppFacts(EngineReport Report, bool IsUntouched)
{
    /// <summary>How long it took to listen, and to answer each kind of request for the first time.</summary>
    public TimeSpan StartTime { get; init; }

    /// <summary>The mean time for a reply over HTTP, with one request at a time.</summary>
    public TimeSpan ReplyTime { get; init; }

    /// <summary>Whether it has TcpKv of its own, and a runtimeconfig.json that stops the thread pool's spinning, as the package writes it.</summary>
    public bool IsBuiltWithoutSpinning => !IsUntouched && Report.SpinLimit == "0";

    /// <summary>Whether the package has turned off the spinning that the row of plain Kestrel must have.</summary>
    public bool LacksKestrelsSpinning => Report.IsTransport && IsBuiltWithoutSpinning;

    /// <summary>
    /// The runtime's own limit on spinning. No value of the variable means "the default", so it must be spelled out. The runtime
    /// counts in other units from .NET 11 on.
    /// </summary>
    public int DefaultSpinLimit => Report.Runtime > 10 ? 1024 : RuntimeInformation.OSArchitecture is Architecture.Arm or Architecture.Arm64 ? 280 : 70;
}
