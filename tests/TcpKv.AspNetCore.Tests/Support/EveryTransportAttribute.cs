using System.Reflection;
using TcpKv.Engine;
using Xunit.Sdk;

namespace TcpKv.AspNetCore.Tests.Support;

/// <summary>
/// Runs a theory on each production model, with the dispatches spread over them, and on Kestrel's own transport as the reference.
/// </summary>
[AttributeUsage(AttributeTargets.Method)]
internal class EveryTransportAttribute : DataAttribute
{
    /// <summary>False for what only TcpKv's models promise.</summary>
    public bool Reference { get; set; } = true;

    protected virtual IEnumerable<string> Transports => Contenders.Production.Select(model => model switch
    {
        Contenders.MultiLoop => $"{model} {Dispatch.Auto}",
        Contenders.EventLoop => $"{model} {Dispatch.Inline}",
        _ => $"{model} {Dispatch.ThreadPool}",
    });

    public override IEnumerable<object[]> GetData(MethodInfo testMethod) =>
        Transports.Concat(Reference ? [Contenders.Kestrel] : []).Select(transport => new object[] { transport });

    // On other models Auto means ThreadPool.
    protected static IEnumerable<string> WithEachDispatch(string model) =>
        Enum.GetValues<Dispatch>().Where(dispatch => dispatch != Dispatch.Auto || model == Contenders.MultiLoop).Select(dispatch => $"{model} {dispatch}");
}

/// <summary>Runs a theory on each model with each dispatch, for sending and closing, where the two work together.</summary>
internal sealed class EveryPairingAttribute : EveryTransportAttribute
{
    protected override IEnumerable<string> Transports => Contenders.Production.SelectMany(WithEachDispatch);
}

/// <summary>Runs a theory on one model with each dispatch, for code that can't tell the models apart.</summary>
internal sealed class EveryDispatchAttribute : EveryTransportAttribute
{
    protected override IEnumerable<string> Transports =>
        WithEachDispatch(Contenders.Production.Contains(Contenders.MultiLoop) ? Contenders.MultiLoop : Contenders.EventLoop);
}
