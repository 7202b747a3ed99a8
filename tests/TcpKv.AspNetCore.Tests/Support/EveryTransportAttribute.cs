using System.Reflection;
using TcpKv.Engine;
using Xunit.Sdk;

namespace TcpKv.AspNetCore.Tests.Support;

/// <summary>Runs a theory on each production model with each dispatch, and on Kestrel's own transport as the reference.</summary>
[AttributeUsage(AttributeTargets.Method)]
internal sealed class EveryTransportAttribute : DataAttribute
{
    /// <summary>False for what only TcpKv's models promise.</summary>
    public bool Reference { get; set; } = true;

    public Dispatch[] Dispatches { get; set; } = Enum.GetValues<Dispatch>();

    public override IEnumerable<object[]> GetData(MethodInfo testMethod) =>
        Contenders.Production
            .SelectMany(model => Dispatches.SelectMany(dispatch => NamesOf(model, dispatch)))
            .Concat(Reference ? [Contenders.Kestrel] : [])
            .Select(transport => new object[] { transport });

    // On other models Auto means ThreadPool.
    private static string[] NamesOf(string model, Dispatch dispatch) =>
        dispatch != Dispatch.Auto ? [$"{model} {dispatch}"] : model == Contenders.MultiLoop ? [$"{model} Auto 1", $"{model} Auto 2"] : [];
}
