using System.Reflection;
using Xunit.Sdk;

namespace TcpKv.Engine.Tests.Support;

/// <summary>Runs a theory about what a handshake decides. All of our models share that code, and the baseline has its own.</summary>
[AttributeUsage(AttributeTargets.Method, AllowMultiple = true)]
internal sealed class EveryTlsStackAttribute(params object[] furtherArguments) : DataAttribute
{
    public override IEnumerable<object[]> GetData(MethodInfo testMethod) =>
        [[Contenders.EventLoop, .. furtherArguments], [Contenders.Kestrel, .. furtherArguments]];
}
