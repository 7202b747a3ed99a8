using Microsoft.AspNetCore.Http;
using TcpKv.AspNetCore.Pipes;
using TcpKv.AspNetCore.Transport;
using TcpKv.Engine;
using TcpKv.Engine.Core;
using TcpKv.Engine.Models.Loops;
using TcpKv.Engine.Models.Loops.Calls;

namespace TcpKv.AspNetCore.Dispatching;

/// <summary>Decides where one connection's application code runs, and passes on what its calls have shown.</summary>
internal sealed class ConnectionDispatcher(Dispatch dispatch, PortProfiles port)
{
    [ThreadStatic]
    private static ConnectionDispatcher? _inlineOnThisThread;

    private Charge _request;
    private CallProfile? _own;
    private byte _openingCalls;
    private bool _servesRequests;

    // Under Inline: the state of the continuation, and then the request that it has reached.
    private object? _inlineCode;

    public bool IsInline => dispatch == Dispatch.Inline;

    /// <summary>For the watchdog's warning.</summary>
    public string BlockingCode => BlockingCodeName.Of(_inlineCode);

    /// <summary>Lets the watchdog name the endpoint, if this thread is a loop and the request blocks it. Returns whether it is one.</summary>
    public static bool NoteInlineRequest(HttpContext request)
    {
        _inlineOnThisThread?._inlineCode = request;
        return _inlineOnThisThread is not null;
    }

    /// <summary>For the engine's calls to the handler.</summary>
    public void Resume(Continuation application, Connection core)
    {
        if (application.Callback is null) return;

        if (dispatch == Dispatch.Auto) ((LoopConnection)core).Calls!.Add(new LoopCall(this, application.Callback, application.State));
        else if (dispatch == Dispatch.Inline) RunInline(application);
        else application.Queue();
    }

    /// <summary>True if the calling thread is inside a call of this connection's, at whose end the bytes will be sent.</summary>
    public bool TryDeferSend(SocketWriter writer) =>
        IsInline ? _inlineOnThisThread == this : CallRunner.Current?.TryDeferSend(this, writer) ?? false;

    /// <summary>Until the request ends, its profile also says where the code that reads its body is resumed.</summary>
    public void SetRequest(Charge request) => (_request, _servesRequests) = (request, true);

    public Charge NextCharge()
    {
        // Another thread may end the request meanwhile.
        Charge request = _request;
        if (request.Profile is not null) return request;

        return new Charge(_openingCalls < PortProfiles.OpeningCalls ? port[_openingCalls++] : _own ?? port.Established, null);
    }

    public void Record(Charge charge, Verdict verdict)
    {
        CallProfile profile = charge.Profile!;
        if (verdict == Verdict.Suspect) profile.Suspect();
        else if (verdict == Verdict.Fast) profile.RecordFast();
        else if (profile.RecordSlow()) ReportMove(charge);

        if (verdict == Verdict.Slow) SeparateFromPort(profile)?.Quarantine();
        else if (verdict == Verdict.Suspect) SeparateFromPort(profile)?.Suspect();
    }

    public void OnHandOver(CallProfile? profile, bool seemsSlow)
    {
        port.Report.CountHandOver();
        if (profile is null) return;

        // A fast call that was only held up must stay off the pool, which the calls that do block may have filled.
        // Between HTTP requests little runs but Kestrel's parser, and the whole port would follow it there.
        if (!seemsSlow || (_servesRequests && profile == port.Established))
        {
            Record(new Charge(profile, null), Verdict.Suspect);
            return;
        }
        profile.Quarantine();
        SeparateFromPort(profile)?.Quarantine();
    }

    // So one slow connection can't keep its whole port on the pool: only a stream of them does.
    private CallProfile? SeparateFromPort(CallProfile profile) => profile == port.Established ? _own ??= new CallProfile() : null;

    private void ReportMove(Charge charge)
    {
        if (charge.Subject is not null) port.Report.MovedRequests(charge.Profile!, charge.Subject);
        else if (charge.Profile == _own || charge.Profile == port.Established) port.Report.MovedConnections(port.Established, port.EndPoint);
        else port.Report.MovedOpenings(charge.Profile!, port.EndPoint);
    }

    private void RunInline(Continuation application)
    {
        _inlineCode = application.State ?? application.Callback;
        _inlineOnThisThread = this;
        try
        {
            application.Run();
        }
        finally
        {
            _inlineOnThisThread = null;
            _inlineCode = null;
        }
    }
}
