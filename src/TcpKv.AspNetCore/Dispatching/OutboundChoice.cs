using TcpKv.AspNetCore.Transport;
using TcpKv.Engine;

namespace TcpKv.AspNetCore.Dispatching;

/// <summary>
/// Whether one host has asked for <see cref="OutboundPolling"/>. It decides as early as it can, so that connections which are opened
/// at start-up gain too, and again at the start, when the settings are final.
/// </summary>
internal sealed class OutboundChoice
{
    private bool _hasAsked;

    /// <summary>Returns why the runtime's sockets stay as they are, or null if they are polled.</summary>
    /// <param name="options">As the application gave them, with no <c>Auto</c> settled.</param>
    public string? Decide(TcpServerOptions options)
    {
        string? whyNot = TransportSettings.WhyOffWith(options) ?? options switch
        {
            { PollOutbound: false } => "TcpServer:PollOutbound is false",
            { Dispatch: not Dispatch.Auto } => $"TcpServer:Dispatch is {options.Dispatch}",
            { Model: IoModel.EventLoop, InlineCompletions: true } => "TcpServer:InlineCompletions is true",
            _ => null,
        };
        if (_hasAsked != (whyNot is null))
        {
            _hasAsked = !_hasAsked;
            OutboundPolling.Shared.CountHost(_hasAsked ? 1 : -1);
        }
        return whyNot ?? OutboundPolling.Shared.WhyNot;
    }
}
